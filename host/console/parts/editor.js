// A text area over a coloured copy of its text. Tab still leaves it.

import { h, patch } from "../lib/dom.js";
import { colouredScript } from "./code.js";

/** A longer script, such as a bundle, goes without colours so that typing stays quick. */
const MOST_COLOURED = 50_000;

/** @param {string} label @param {() => void} changed */
export function editor(label, changed) {
  const copy = h("pre", { "aria-hidden": "true" });
  const numbers = h("pre", { class: "numbers", "aria-hidden": "true" });
  function draw() {
    const text = input.value;
    patch(copy, text.length > MOST_COLOURED ? text : colouredScript(text), "\n");
    patch(
      numbers,
      text
        .split("\n")
        .map((_, at) => at + 1)
        .join("\n"),
    );
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
    const before = input.value.slice(0, input.selectionStart);
    const line = before.slice(before.lastIndexOf("\n") + 1);
    const indent = /^[ \t]*/.exec(line)?.[0] + (/[{[(]$/.test(line) ? "  " : "");
    // Nothing else inserts text and keeps the history of undos.
    if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
  }
  function oninput() {
    draw();
    changed();
  }
  const plain = { spellcheck: "false", autocapitalize: "off", wrap: "off" };
  const input = h("textarea", { ...plain, "aria-label": label, oninput, onkeydown });
  return {
    element: h("div", "editor", numbers, h("div", "", copy, input)),
    get text() {
      return input.value;
    },
    set text(text) {
      input.value = text;
      draw();
    },
  };
}
