// What a dry run has found.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { diffBlock } from "./code.js";
import { eventDetails } from "./event.js";
import { faultInputs } from "./fault.js";
import { messageOf } from "./feedback.js";
import { icon } from "./icons.js";
import { card, empty, named } from "./layout.js";

/** @import {Tenant} from "../lib/tenant.js" */
/** @import {Change, Deployed} from "../lib/types.js" */

const OPEN_AT_FIRST = 3;

/** @param {Change} change @param {number} index */
function changeItem({ key, before, after }, index) {
  const kind = before === null ? "added" : after === null ? "removed" : "changed";
  const summary = h("summary", "", icon("right"), named(key), h("span", `pill ${kind}`, kind));
  // Most of a thousand are never opened, and so never compared.
  const ontoggle = () => item.children.length > 1 || item.append(diffBlock(before, after));
  /** @type {HTMLDetailsElement} */
  const item = h("details", { open: index < OPEN_AT_FIRST, ontoggle }, summary);
  return item;
}

/** @param {Deployed} tried @param {HTMLElement} takeOver */
export function changesCard({ version, changed, changes = [] }, takeOver) {
  const shown = changes.length < changed ? `The first ${count(changes.length)} are shown.` : "";
  const summary = h(
    "p",
    "",
    h("strong", "", `${counted(changed, "key")} would change`),
    ` with version ${version}. ${shown}`,
  );
  return card(
    "Preview",
    takeOver,
    changed === 0
      ? empty(
          "check",
          "No result would change",
          `Every key keeps its state under version ${version}.`,
        )
      : [h("div", "padded", summary), h("div", "changes", changes.map(changeItem))],
  );
}

/** @param {Tenant} tenant @param {string} name @param {unknown} error @param {AbortSignal} signal */
export async function failureCard(tenant, name, error, signal) {
  const fault = error instanceof Problem && tenant.can("read") ? error.fault : undefined;
  // The message names the event too, so it is enough if that cannot be read.
  const inputs = fault ? await faultInputs(tenant, name, fault, signal).catch(() => []) : [];
  return h(
    "section",
    { class: "card fault", role: "alert" },
    h("header", "", h("h2", "", icon("alert"), "That did not work")),
    h("pre", "message", messageOf(error)),
    inputs.map((input) => h("div", "padded", eventDetails(tenant, input))),
  );
}
