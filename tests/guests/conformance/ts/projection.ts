// The conformance guest; `tests/languages_conform.rs` says what it must do.

import type { Integer, Projection } from "../../../../guest-sdk/js/foldhost";

interface Order {
  keys?: string[];
  do?: string;
  text?: string;
  big?: Integer;
  n?: number;
}

interface State {
  count: number;
  sum: bigint;
  text: string;
  ratio: number;
  last: string;
}

let calls = 0;

function recurse(depth: number): number {
  return recurse(depth + 1) + 1;
}

/** `Date` has only milliseconds. */
function microseconds(time: string): bigint {
  const [whole, fraction = ""] = time.slice(0, -1).split(".");
  return BigInt(Date.parse(`${whole}Z`)) * 1000n + BigInt(fraction.padEnd(6, "0"));
}

export default {
  from: { streams: ["solo"], categories: ["c"], types: ["Do", "Other"] },
  index: ["count"],
  search: ["text"],
  key({ data }) {
    if (data.do === "fail-keys") throw new Error(`no keys: ${data.text}`);
    if (data.do === "many-keys") return Array.from({ length: data.n ?? 0 }, (_, key) => key);
    return data.keys ?? null;
  },
  init: () => ({ count: 0, sum: 0n, text: "", ratio: 0, last: "" }),
  fold(state, event, out) {
    const { text = "", big = 0, n = 0 } = event.data;
    calls += 1;
    switch (event.data.do) {
      case "remove":
        return null;
      case "error":
        throw new Error(`cannot fold: ${text}`);
      case "crash":
        return event.metadata.crashed;
      case "loop":
        for (;;);
      case "hog":
        for (const kept = []; ; ) kept.push(new Uint8Array(1 << 20));
      case "recurse":
        recurse(0);
        break;
      case "nan":
        state.ratio = NaN;
        break;
      case "print":
        console.log(text);
        break;
      case "calls":
        state.last = String(calls);
        break;
      case "describe": {
        const { position, stream, revision, type, time, id, metadata, link } = event;
        const own = [position, stream, revision, type, microseconds(time), id, metadata?.who];
        state.last = [...own, link?.stream, link?.revision].join("|");
        break;
      }
      case "outputs":
        out.emit("out", "Said", { key: out.key, text, big }, { n });
        out.link("seen");
        out.emit("out", "Bare", { key: out.key });
        break;
      case "many-links":
        for (let made = 0; made < n; made++) out.link("seen");
    }
    state.count += 1;
    state.sum += BigInt(big);
    state.text = event.data.do === "grow" ? "x".repeat(n) : text || state.text;
    state.ratio += 0.1 / state.count;
  },
} satisfies Projection<State, Record<string, Order>>;
