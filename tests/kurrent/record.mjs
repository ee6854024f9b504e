// Writes each NAME.expected.ndjson from what KurrentDB's own engine makes of NAME.js.
// Usage: PEERS=DIR node record.mjs, where @kurrent/gaffer-runtime is installed in DIR.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

if (!process.env.PEERS) {
  console.error("set PEERS to the folder in which @kurrent/gaffer-runtime is installed");
  process.exit(2);
}
const peers = createRequire(resolve(process.env.PEERS, "package.json"));
const { ProjectionSession } = await import(pathToFileURL(peers.resolve("@kurrent/gaffer-runtime")));

const folder = import.meta.dirname;
const read = (name) => readFileSync(join(folder, name), "utf8");
const byBytes = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

function readEvents() {
  const lengths = new Map();
  const lines = read("events.ndjson").trim().split("\n");
  return lines.map((line, index) => {
    const row = JSON.parse(line);
    const revision = lengths.get(row.stream) ?? 0;
    lengths.set(row.stream, revision + 1);
    return {
      streamId: row.stream,
      sequenceNumber: revision,
      eventType: row.type,
      created: row.time,
      eventId: row.id ?? "00000000-0000-0000-0000-" + `${index + 1}`.padStart(12, "0"),
      isJson: true,
      data: JSON.stringify(row.data),
      metadata: JSON.stringify(row.metadata),
    };
  });
}

// The engine folds whatever it is fed: choosing events and resolving links is the server's job.
function select(events, { allStreams, streams, categories }) {
  if (allStreams) return events;
  const names = [...(streams ?? []), ...(categories ?? []).map((category) => `$ce-${category}`)];
  const isIn = ({ streamId, eventType }, name) =>
    name === streamId ||
    name === `$et-${eventType}` ||
    (name.startsWith("$ce-") && streamId.startsWith(`${name.slice(4)}-`));
  const target = (link) =>
    events.find((event) => `${event.sequenceNumber}@${event.streamId}` === JSON.parse(link.data));
  return events
    .filter((event) => names.some((name) => isIn(event, name)))
    .map((event) => (event.eventType === "$>" ? target(event) : event));
}

function answers(script, events) {
  const session = new ProjectionSession(script, { engineVersion: 1, quirksVersion: "26.2.0" });
  const sources = session.getSources();
  const isPartitioned = sources.byStreams || sources.byCustomPartitions;
  const results = new Map();
  const emits = [];
  const links = [];

  for (const event of select(events, sources)) {
    const step = session.feed(event);
    if (step.status === "skipped") continue;
    for (const { streamId, eventType, data, metadata, isLink } of step.emitted ?? []) {
      if (isLink) {
        links.push({ link: streamId, to: data });
      } else {
        const emitted = { emit: streamId, type: eventType, data: JSON.parse(data) };
        emits.push(metadata ? { ...emitted, metadata } : emitted);
      }
    }
    const key = isPartitioned ? (step.partition ?? "") : "all";
    const result = (sources.definesStateTransform ? step.result : step.state) ?? null;
    // Writing the result stream is the server's job too.
    const hasChanged = JSON.stringify(result) !== JSON.stringify(results.get(key) ?? null);
    if (hasChanged && sources.producesResults && sources.resultStreamName) {
      const type = result === null ? "ResultRemoved" : "Result";
      emits.push({ emit: sources.resultStreamName, type, data: result });
    }
    if (result === null) results.delete(key);
    else results.set(key, result);
  }
  session.dispose();

  const states = [...results.keys()].sort(byBytes).map((key) => ({ key, state: results.get(key) }));
  return [...states, ...emits, ...links.sort((a, b) => byBytes(a.link, b.link))];
}

const events = readEvents();
for (const name of readdirSync(folder).filter((name) => name.endsWith(".js"))) {
  const lines = answers(read(name), events).map((answer) => `${JSON.stringify(answer)}\n`);
  writeFileSync(join(folder, name.replace(/js$/, "expected.ndjson")), lines.join(""));
  console.log(`${name}: ${lines.length} lines`);
}
