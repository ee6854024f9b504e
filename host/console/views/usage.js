// What a tenant has used, and its limits.

import { h } from "../lib/dom.js";
import { bytes, count, duration } from "../lib/format.js";
import { button, field, textInput } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { card, pageHead, stat, table } from "../parts/layout.js";
import { live } from "../parts/live.js";

/** @import {Tenant, Visit} from "../lib/tenant.js" */
/** @import {Usage} from "../lib/types.js" */

/** The limits for which 0 is none. */
const QUOTAS = ["storage_bytes", "appends_per_second"];

/** @param {string} limit @param {number} value */
function spelled(limit, value) {
  if (value === 0 && QUOTAS.includes(limit)) return "None";
  return limit.endsWith("_bytes")
    ? bytes(value)
    : limit.endsWith("_ms")
      ? duration(value)
      : count(value);
}

/** @param {Tenant} tenant @param {string} limit @param {number} value @param {() => unknown} changed */
function askForLimit(tenant, limit, value, changed) {
  const input = textInput({ type: "number", min: 0, required: true, value });
  const work = () =>
    tenant.change("PATCH", "limits", { json: { [limit]: input.valueAsNumber } }).then(changed);
  const content = field(limit, input, QUOTAS.includes(limit) && "0 is no limit.");
  ask({ title: `Change a limit of ${tenant.name}`, content, action: "Save", work });
}

/** @param {Usage} used @param {number} quota */
function figures(used, quota) {
  const share = h("meter", {
    value: used.storage_bytes,
    max: quota,
    high: 0.9 * quota,
    optimum: 0,
    "aria-label": "Share of the quota",
  });
  return h(
    "dl",
    "stats",
    stat(
      "Storage",
      bytes(used.storage_bytes),
      quota > 0 ? [`of ${bytes(quota)}`, share] : "with no quota",
    ),
    stat("Events", count(used.events), "deleted ones included"),
    stat("CPU time", duration(used.cpu_ms), "for requests and folds"),
    stat(
      "Peak memory",
      bytes(used.peak_memory_bytes),
      `${bytes(used.memory_byte_seconds)}-seconds in all`,
    ),
  );
}

/** @param {Visit} visit */
export function usage({ tenant, signal }) {
  /** @param {[string, number]} limit */
  const limitRow = ([limit, value]) =>
    h(
      "tr",
      "",
      h("td", "", h("code", "", limit)),
      h("td", "number", spelled(limit, value)),
      tenant.can("admin") &&
        h(
          "td",
          "number",
          button("Change", () => askForLimit(tenant, limit, value, refresh), { kind: "quiet" }),
        ),
    );
  /** @param {[Usage, Record<string, number>]} loaded */
  function draw([used, limits]) {
    const all = Object.entries(limits);
    const columns = ["Limit", "#Value", ...(tenant.can("admin") ? ["#Actions"] : [])];
    return h(
      "div",
      "sections",
      figures(used, limits.storage_bytes),
      card(
        "Quotas",
        null,
        table(columns, all.filter(([limit]) => QUOTAS.includes(limit)).map(limitRow)),
      ),
      card(
        "Limits",
        null,
        table(columns, all.filter(([limit]) => !QUOTAS.includes(limit)).map(limitRow)),
      ),
    );
  }
  const page = live(
    signal,
    (turn) => Promise.all([tenant.get("usage", {}, turn), tenant.get("limits", {}, turn)]),
    draw,
  );
  /** @type {() => unknown} */
  const refresh = page.refresh;
  return [pageHead("Usage", { about: `Totals since ${tenant.name} was created.` }), page.element];
}
