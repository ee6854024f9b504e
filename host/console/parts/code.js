// Shows JSON and scripts in colour.

import { diff, marked } from "../lib/diff.js";
import { h, madeFrom } from "../lib/dom.js";
import { clipped, counted } from "../lib/format.js";
import { lines, oneLine } from "../lib/json.js";
import { copyButton } from "./controls.js";

/** @import {Line} from "../lib/diff.js" */
/** @import {Child} from "../lib/dom.js" */
/** @import {JsonText} from "../lib/types.js" */

const LINES_AT_ONCE = 400;
const LINE_LENGTH = 10_000;
/** How many unchanged lines stay on each side of a change. */
const CONTEXT = 3;
const LEAST_FOLDED = 10;
const MOST_FOLDS = 50;

/** Each group's name is a class. */
const JSON_TOKENS =
  /(?<member>"(?:[^"\\]|\\.)*"(?=:))|(?<text>"(?:[^"\\]|\\.)*"?)|(?<literal>-?\d[\d.eE+-]*|true|false|null)/g;
const SCRIPT_TOKENS =
  /(?<comment>\/\/.*|\/\*[^]*?\*\/)|(?<text>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`)|(?<literal>\b(?:\d[\w.]*|true|false|null|undefined)\b)|(?<keyword>(?<!\.)\b(?:break|case|catch|class|const|continue|default|delete|else|export|for|function|if|import|in|interface|let|new|of|return|switch|throw|try|typeof|var|while)\b)/g;

/** @param {string} text @param {RegExp} tokens @returns {Child} */
function coloured(text, tokens) {
  let end = 0;
  const parts = [...text.matchAll(tokens)].map(({ 0: token, index, groups = {} }) => {
    const before = text.slice(end, index);
    end = index + token.length;
    return [before, h("span", `token-${Object.keys(groups).find((it) => groups[it])}`, token)];
  });
  return [parts, text.slice(end)];
}

/** @param {string} text */
export const colouredScript = (text) => coloured(text, SCRIPT_TOKENS);

/** @param {JsonText | null} text */
export const jsonLine = (text) =>
  h("code", "json-line", coloured(oneLine(text ?? "null"), JSON_TOKENS));

/** A button that gives way to lines. @param {string} noun @param {Line[]} hidden */
function folded(noun, hidden) {
  /** @param {{currentTarget: Element}} event */
  const onclick = ({ currentTarget }) => currentTarget.replaceWith(h("div", "", someLines(hidden)));
  return h("button", { class: "folded", onclick }, `${counted(hidden.length, noun)}…`);
}

/** @param {Line[]} all @returns {Child} */
function someLines(all) {
  const tags = /** @type {const} */ ({ same: "div", removed: "del", added: "ins" });
  const shown = all
    .slice(0, LINES_AT_ONCE)
    .map(({ mark, text }) =>
      h(tags[mark], "line", coloured(clipped(text, LINE_LENGTH), JSON_TOKENS)),
    );
  return [shown, all.length > LINES_AT_ONCE && folded("more line", all.slice(LINES_AT_ONCE))];
}

/** Folds long runs of unchanged lines, so that the changes are in sight. @param {Line[]} all */
function changedLines(all) {
  /** @type {Child[]} */
  const parts = [];
  let [shown, run] = [0, 0];
  for (let at = 0; at <= all.length; at++) {
    if (all[at]?.mark === "same") continue;
    const [start, end] = [run + CONTEXT, at - CONTEXT];
    if (end - start >= LEAST_FOLDED && parts.length < MOST_FOLDS) {
      parts.push([
        someLines(all.slice(shown, start)),
        folded("unchanged line", all.slice(start, end)),
      ]);
      shown = end;
    }
    run = at + 1;
  }
  return [parts, someLines(all.slice(shown))];
}

/** @param {Child} content @param {JsonText | null} whole */
function block(content, whole) {
  const text = h("div", { class: "lines", tabindex: 0 }, content);
  return h("div", "json", text, whole !== null && copyButton(whole));
}

/** @param {JsonText} text */
export const jsonBlock = (text) =>
  madeFrom(text, block(someLines(marked("same", lines(text))), text));

/**
 * One state with its differences from another. Null is no state.
 * @param {JsonText | null} before @param {JsonText | null} after
 */
export function diffBlock(before, after) {
  const all = diff(before === null ? [] : lines(before), after === null ? [] : lines(after));
  return madeFrom(`${before}\0${after}`, block(changedLines(all), after));
}
