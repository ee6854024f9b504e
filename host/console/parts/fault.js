// Where and why a projection has stopped.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { jsonBlock } from "./code.js";
import { eventDetails } from "./event.js";
import { icon } from "./icons.js";
import { namedLink } from "./layout.js";
import { live } from "./live.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Tenant} from "../lib/tenant.js" */
/** @import {Fault, LogEvent, Status} from "../lib/types.js" */

/**
 * What the fold was given. For a fold over results, that is each source's result for the key.
 * @param {Tenant} tenant @param {string} name @param {Fault} fault @param {AbortSignal} signal
 * @returns {Promise<LogEvent[]>}
 */
export async function faultInputs(tenant, name, { position, stream }, signal) {
  if (position > 0) {
    return (await tenant.get("events", { from: position, at: position, limit: 1 }, signal)).events;
  }
  const inputs = [];
  for (const type of tenant.pulse.wiring(name)?.from.results ?? []) {
    const data = await tenant.state(type, stream, null, signal);
    if (data !== null) inputs.push({ position, stream, revision: 0, type, time: "", data });
  }
  return inputs;
}

/** @param {Tenant} tenant @param {Status} status @param {Fault} fault @param {AbortSignal} signal */
function stateBefore(tenant, status, { key, position }, signal) {
  if (key === null) return h("p", "muted", "The event’s keys could not be computed.");
  // In time order, a late event can make one fail that the stored state already has.
  const at = position > 0 && position <= status.position ? position - 1 : null;
  /** @type {string | null | undefined} */
  let state;
  const load = async (/** @type {AbortSignal} */ turn) =>
    state === undefined ? (state = await tenant.state(status.name, key, at, turn)) : state;
  const about = h(
    "p",
    "muted",
    "Key ",
    namedLink(key, tenant.keyHref(status.name, key)),
    ` as of position ${count(at ?? status.position)}`,
  );
  const draw = (/** @type {string | null} */ text) =>
    text === null ? h("p", "muted", "It had no state yet.") : jsonBlock(text);
  return [about, live(signal, load, draw).element];
}

/**
 * @param {Tenant} tenant @param {Status} status @param {Fault} fault
 * @param {Child} remedies @param {AbortSignal} signal
 */
export function faultPanel(tenant, status, fault, remedies, signal) {
  const input = live(
    signal,
    (turn) => faultInputs(tenant, status.name, fault, turn),
    (inputs) =>
      inputs.length > 0
        ? inputs.map((it) => eventDetails(tenant, it))
        : h("p", "muted", "It has been deleted."),
  );
  const title =
    fault.position > 0
      ? `Stopped at position ${count(fault.position)}`
      : "Stopped at another projection’s result";
  /** @param {string} label @param {Child} content */
  const part = (label, content) =>
    h("section", { class: "stack", "aria-label": label }, h("h3", "", label), content);
  return h(
    "section",
    { class: "card fault", "aria-label": "Fault" },
    h("header", "", h("h2", "", icon("alert"), title)),
    h("pre", { class: "message", tabindex: 0 }, fault.message),
    h(
      "div",
      "thirds padded",
      part(fault.position > 0 ? "The event" : "The result", input.element),
      part("The state before it", stateBefore(tenant, status, fault, signal)),
      part("To carry on", remedies),
    ),
  );
}
