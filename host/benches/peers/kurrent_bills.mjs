// Folds NDJSON of phone usage in KurrentDB's projection engine. Only feeding it is timed: the events
// are in memory already, and no state is written.
import { readFileSync } from "node:fs";
import { join } from "node:path";

const folder = join(process.env.PEERS, "node_modules/@kurrent/gaffer-runtime");
const { module, main } = JSON.parse(readFileSync(join(folder, "package.json")));
const { ProjectionSession } = await import(join(folder, module ?? main));

const handler = (step) =>
  `function (s, e) { const d = e.body; s.name = d.name; ${step}; s.total_cents += d.cents; }`;
const session = new ProjectionSession(
  `fromAll()
    .partitionBy(function (e) { return "customers/" + e.body.from + "/" + e.body.at.slice(0, 7); })
    .when({
      $init: function () { return { name: "", sms: 0, mms: 0, call_seconds: 0, total_cents: 0 }; },
      Sms: ${handler("s.sms += 1")},
      Mms: ${handler("s.mms += 1")},
      Call: ${handler("s.call_seconds += d.seconds")},
    })`,
  { engineVersion: 2 },
);

const keys = new Set();
const events = readFileSync(process.argv[2], "utf8")
  .trimEnd()
  .split("\n")
  .map((line, sequenceNumber) => {
    const { stream, type, data } = JSON.parse(line);
    keys.add(`customers/${data.from}/${data.at.slice(0, 7)}`);
    const fixed = { isJson: true, eventId: "00000000-0000-0000-0000-000000000001" };
    const own = { eventType: type, streamId: stream, created: data.at, data: JSON.stringify(data) };
    return { ...fixed, ...own, sequenceNumber };
  });

const started = process.hrtime.bigint();
for (const event of events) session.feed(event);
const seconds = Number(process.hrtime.bigint() - started) / 1e9;

const total_cents = [...keys].reduce((sum, key) => sum + session.getStateJson(key).total_cents, 0);
console.log(JSON.stringify({ seconds, keys: keys.size, total_cents }));
session.dispose();
