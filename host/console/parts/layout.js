// The pieces that pages are made of.

import { h } from "../lib/dom.js";
import { clipped } from "../lib/format.js";
import { copyButton } from "./controls.js";
import { icon } from "./icons.js";

/** @import {Child, Children} from "../lib/dom.js" */
/** @import {Status} from "../lib/types.js" */
/** @import {IconName} from "./icons.js" */

/** A user's name or key, which cannot turn the text around it. @param {string} text */
export const named = (text) => h("bdi", "name", text === "" ? "(empty)" : text);

/** @param {string} text @param {string} href */
export const namedLink = (text, href) =>
  h("a", { href, title: text.length > 24 && clipped(text, 500) }, named(text));

/**
 * @param {string} title
 * @param {{trail?: Child[], beside?: Child, about?: Child, actions?: Child}} parts
 */
export function pageHead(title, { trail = [], beside, about, actions } = {}) {
  document.title = `${clipped(title, 80)} · foldhost`;
  const steps = trail.map((step) => [step, icon("right")]);
  return h(
    "header",
    "page-head",
    h(
      "div",
      "",
      steps.length > 0 && h("nav", { class: "trail", "aria-label": "Breadcrumb" }, steps),
      h("div", "title", h("h1", "", named(title)), beside),
      about && h("p", "muted", about),
    ),
    h("div", "actions", actions),
  );
}

/** @param {string} title @param {Child} aside @param {Children} content */
export function card(title, aside, ...content) {
  const head = h("header", "", h("h2", "", title), h("div", "actions muted", aside));
  return h("section", { class: "card", "aria-label": title }, head, content);
}

/** @param {IconName} name @param {Child} title @param {Child} text @param {Children} actions */
export function empty(name, title, text, ...actions) {
  const picture = h("div", "badge", icon(name));
  return h(
    "div",
    "empty",
    picture,
    h("h3", "", title),
    h("p", "", text),
    h("div", "actions", actions),
  );
}

export const loading = () => h("div", "loading", "Loading…");

/** @param {Status["status"]} phase */
export const pill = (phase) => h("span", `pill ${phase}`, phase);

/** @param {string} label @param {Child} value @param {Child} [note] */
export function stat(label, value, note) {
  return h("div", "stat", h("dt", "", label), h("dd", "", value), h("dd", "hint", note));
}

/** Leaves out the facts that have no value. @param {Record<string, Child>} values */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    "facts",
    known.map(([label, value]) => [h("dt", "", label), h("dd", "", value)]),
  );
}

/** @param {string} text */
export const command = (text) => h("div", "command", h("code", "", text), copyButton(text));

/**
 * @param {(string | HTMLElement)[]} columns A label that starts with `#` is that of numbers.
 * @param {Child} rows
 */
export function table(columns, rows) {
  const heads = columns.map((column) =>
    typeof column === "string"
      ? h("th", column.startsWith("#") ? "number" : "", column.replace("#", ""))
      : column,
  );
  return h(
    "div",
    "scroll",
    h("table", "", h("thead", "", h("tr", "", heads)), h("tbody", "", rows)),
  );
}

/** A click anywhere in the row goes to its first link or button. @param {string} key @param {Children} cells */
export function row(key, ...cells) {
  /** @param {{target: Element, currentTarget: Element}} event */
  function onclick({ target, currentTarget }) {
    if (target.closest("a, button") || getSelection()?.type === "Range") return;
    /** @type {HTMLElement | null} */ (currentTarget.querySelector("a, button"))?.click();
  }
  return h("tr", { class: "row", "data-key": key, onclick }, cells);
}

export const brand = () =>
  h("div", "brand", h("img", { src: "/console/icon.svg", alt: "" }), "foldhost");
