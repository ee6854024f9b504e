import { h, patch } from "../lib/dom.js";
import { button } from "./controls.js";
import { problemNotice, whileBusy } from "./feedback.js";

/** @import {Child} from "../lib/dom.js" */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} content
 * @property {string} action What the main button says.
 * @property {() => unknown} [work] If this fails, the dialog stays open and says why.
 * @property {boolean} [isDangerous]
 */

/** Opens a modal form. With no work, it only tells. @param {Question} question */
export function ask({ title, content, action, work, isDangerous }) {
  const outcome = h("div");
  const submit = h("button", `button ${isDangerous ? "danger" : "primary"}`, action);
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    const finish = async () => {
      await work?.();
      dialog.close();
    };
    whileBusy(submit, finish, (error) => patch(outcome, problemNotice(error)));
  }
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h(
      "form",
      { class: "stack", onsubmit },
      h("h2", "", title),
      content,
      outcome,
      h("div", "actions end", work && button("Cancel", () => dialog.close()), submit),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
