// Buttons and fields.

import { h } from "../lib/dom.js";
import { toast, whileBusy } from "./feedback.js";
import { icon } from "./icons.js";

/** @import {Child, Props} from "../lib/dom.js" */
/** @import {IconName} from "./icons.js" */

/**
 * @typedef {object} Look
 * @property {"primary" | "danger" | "quiet"} [kind]
 * @property {IconName} [icon]
 * @property {boolean} [isIconOnly]
 * @property {boolean} [isDisabled]
 */

const TYPING_MS = 200;

/** @param {string} label @param {Look} look @returns {[Props, Child]} */
function styled(label, { kind, icon: name, isIconOnly }) {
  const named = isIconOnly ? { "aria-label": label, title: label } : {};
  const props = { class: `button ${kind ?? ""} ${isIconOnly ? "square" : ""}`, ...named };
  return [props, [name && icon(name), !isIconOnly && label]];
}

/** @param {string} label @param {() => unknown} work @param {Look} look */
export function button(label, work, look = {}) {
  const [props, content] = styled(label, look);
  /** @param {{currentTarget: Element}} event */
  const onclick = ({ currentTarget }) => look.isDisabled || whileBusy(currentTarget, work);
  // Unlike `disabled`, this lets the button keep the keyboard's focus.
  const disabled = look.isDisabled && "true";
  return h("button", { ...props, type: "button", "aria-disabled": disabled, onclick }, content);
}

/** @param {string} label @param {string} href @param {Look} look */
export function linkButton(label, href, look = {}) {
  const [props, content] = styled(label, look);
  return h("a", { ...props, href }, content);
}

/** @param {string} text */
export function copyButton(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  return button("Copy", copy, { kind: "quiet", icon: "copy", isIconOnly: true });
}

/** @param {Props} props */
export const textInput = (props) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props });

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export const field = (label, control, hint) =>
  h("div", "field", h("label", "", h("span", "", label), control), hint && h("p", "hint", hint));

/** @param {string} label @param {HTMLInputElement} input @param {Child} [hint] */
export function checkField(label, input, hint) {
  input.type = "checkbox";
  return h("label", "check", input, h("span", "", label, hint && h("span", "hint", hint)));
}

/**
 * A field that narrows a list while the user types. The key `/` goes to a page's first.
 * @param {string} label @param {string | null} value @param {(value: string | null) => void} changed
 */
export function narrowing(label, value, changed) {
  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => input.isConnected && changed(input.value || null), TYPING_MS);
  };
  const input = textInput({
    type: "search",
    "aria-label": label,
    placeholder: label,
    value,
    oninput,
  });
  return h("div", "search", icon("search"), input);
}
