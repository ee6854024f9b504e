// The console's handling of JSON as text, against JSON.parse and JSON.stringify.

import assert from "node:assert/strict";
import { test } from "node:test";

import { diff } from "../../host/console/lib/diff.js";
import { lines, members, oneLine, parseAnswer } from "../../host/console/lib/json.js";

let seed = 1;
const below = (bound) => (seed = (seed * 48271) % 2147483647) % bound;
const some = (make) => Array.from({ length: below(5) }, make);
const WORDS = ["data", "state", '"', "\\", '\\"', "{", "]", ",", ": ", "\n", "é😀", ""];
const word = () => some(() => WORDS[below(WORDS.length)]).join("");

function value(depth = 0) {
  const plain = [word, () => (below(2000) - 1000) / 8, () => below(2) > 0, () => null];
  const nested = [
    () => some(() => value(depth + 1)),
    () => Object.fromEntries(some(() => [word(), value(depth + 1)])),
  ];
  return (depth < 3 && below(3) > 0 ? nested[below(2)] : plain[below(4)])();
}

test("users' JSON is cut out of an answer and laid out with nothing changed", () => {
  for (let round = 0; round < 2000; round++) {
    const [state, key] = [value(), word()];
    const text = JSON.stringify(state, null, ["", " ", "\t"][below(3)]);
    const answer = parseAnswer(
      `{"results":[{"state": ${text} ,"key":${JSON.stringify(key)}}],"next":7}`,
    );
    assert.deepEqual(answer, { results: [{ state: state === null ? null : text, key }], next: 7 });
    assert.equal(lines(text).join("\n"), JSON.stringify(state, null, 2));
    assert.deepEqual(JSON.parse(oneLine(text, Infinity)), state);
    const parts = members(text) && [...members(text)].map(([name, it]) => [name, JSON.parse(it)]);
    assert.deepEqual(parts, text.startsWith("{") ? Object.entries(state) : null);
  }
});

test("a diff holds both of its sides, and marks no more than it must", () => {
  for (let round = 0; round < 2000; round++) {
    const before = some(() => some(() => `${below(4)}`)).flat();
    const after = [...before];
    const edits = some(() =>
      below(2) ? after.splice(below(9), 1) : after.splice(below(9), 0, `${below(4)}`),
    );
    const found = diff(before, after);
    const without = (mark) => found.filter((it) => it.mark !== mark).map((it) => it.text);
    assert.deepEqual([without("added"), without("removed")], [before, after]);
    assert.ok(without("same").length <= edits.length);
  }
});
