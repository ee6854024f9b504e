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

/** @param {Line[]} all @returns {Child} */
function someLines(all) {
  const tags = /** @type {const} */ ({ same: "div", removed: "del", added: "ins" });
  const shown = all
    .slice(0, LINES_AT_ONCE)
    .map(({ mark, text }) =>
      h(tags[mark], "line", coloured(clipped(text, LINE_LENGTH), JSON_TOKENS)),
    );
  const rest = all.slice(LINES_AT_ONCE);
  /** @param {{currentTarget: Element}} event */
  const onclick = ({ currentTarget }) => currentTarget.replaceWith(h("div", "", someLines(rest)));
  const more = h(
    "button",
    { class: "button quiet", onclick },
    `${counted(rest.length, "more line")}…`,
  );
  return [shown, rest.length > 0 && more];
}

/** @param {Line[]} all @param {JsonText | null} whole */
function block(all, whole) {
  const text = h("div", { class: "lines", tabindex: 0 }, someLines(all));
  return h("div", "json", text, whole !== null && copyButton(whole));
}

/** @param {JsonText} text */
export const jsonBlock = (text) => madeFrom(text, block(marked("same", lines(text)), text));

/**
 * One state with its differences from another. Null is no state.
 * @param {JsonText | null} before @param {JsonText | null} after
 * @param {boolean} isBrief Whether to leave out the lines that are far from any change.
 */
export function diffBlock(before, after, isBrief = false) {
  let all = diff(before === null ? [] : lines(before), after === null ? [] : lines(after));
  if (isBrief) {
    const isNear = all.map((_, at) =>
      all.slice(Math.max(0, at - CONTEXT), at + CONTEXT + 1).some(({ mark }) => mark !== "same"),
    );
    all = all.flatMap((line, at) =>
      isNear[at] ? [line] : isNear[at - 1] === false ? [] : marked("same", ["  ⋯"]),
    );
  }
  return madeFrom(`${before}\0${after}`, block(all, after));
}
