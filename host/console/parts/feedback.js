// Tells the user what has happened.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";

/** @import {Children} from "../lib/dom.js" */

const TOAST_MS = 5000;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {"good" | "bad" | "warn"} tone @param {Children} content */
export function notice(tone, ...content) {
  const props = { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null };
  return h("div", props, icon(tone === "good" ? "check" : "alert"), h("div", "", content));
}

/** @param {unknown} error */
export const problemNotice = (error) => notice("bad", messageOf(error));

/** A failure stays until it is dismissed. @param {string} text @param {"good" | "bad"} tone */
export function toast(text, tone = "good") {
  const close = () => element.remove();
  const props = { class: "button quiet", "aria-label": "Dismiss", onclick: close };
  /** @type {HTMLElement} */
  const element = h("div", "toast", notice(tone, text), h("button", props, icon("close")));
  document.getElementById("toasts")?.append(element);
  if (tone === "good") setTimeout(close, TOAST_MS);
}

/**
 * Shows the control as busy during the work, and ignores it meanwhile.
 * @param {Element} control @param {() => unknown} work @param {(error: unknown) => void} failed
 */
export async function whileBusy(control, work, failed = (it) => toast(messageOf(it), "bad")) {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    // Work for a page that the user has left is given up.
    if (!(error instanceof DOMException && error.name === "AbortError")) failed(error);
  } finally {
    control.removeAttribute("aria-busy");
  }
}
