// A projection's definition, what it has printed, and its upkeep.

import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { projectionPath } from "../lib/tenant.js";
import { actions } from "../parts/actions.js";
import { card, empty, facts, namedLink } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { onceKnown, projectionHead } from "./projection.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Tenant, Visit} from "../lib/tenant.js" */
/** @import {Status, Wiring} from "../lib/types.js" */

const SKIPS_SHOWN = 100;
const KEYS = { stream: "The stream", single: "One for all", computed: "Computed from each input" };

/** @param {Child[]} items */
const listed = (items) => items.length > 0 && items.map((item, at) => [at > 0 && ", ", item]);

/** @param {Tenant} tenant @param {Status} status @param {Wiring} wiring */
function definition(tenant, { position, skipped }, { from, key, order, index, search, is_script }) {
  const { streams = [], categories = [], results = [], types = [] } = from;
  const skips = skipped
    .slice(-SKIPS_SHOWN)
    .map((from) => namedLink(count(from), tenant.href("events", { from })));
  return facts({
    Reads: streams.length + categories.length + results.length === 0 && "Every event",
    Streams: listed(streams.map((stream) => namedLink(stream, tenant.href("events", { stream })))),
    Categories: listed(
      categories.map((category) => namedLink(category, tenant.href("events", { category }))),
    ),
    "Results of": listed(
      results.map((other) => namedLink(other, tenant.href(projectionPath(other)))),
    ),
    Types: listed(types),
    Key: KEYS[key],
    Order: order === "time" ? "By event time" : "By arrival",
    Indexes: listed(index) || "Nothing",
    Searches: listed(search) || "Nothing",
    Code: is_script ? "A script" : "A Wasm module",
    Position: count(position),
    Skipped: listed(
      skipped.length > SKIPS_SHOWN
        ? [`${count(skipped.length - SKIPS_SHOWN)} earlier`, ...skips]
        : skips,
    ),
  });
}

/** @param {Visit} visit */
function content({ tenant, name, signal }) {
  const about = h("div", "halves");
  tenant.pulse.watch(signal, () => {
    const [status, wiring] = [tenant.pulse.status(name), tenant.pulse.wiring(name)];
    if (!status || !wiring) return patch(about);
    const { verify, rebuild, rollBack, remove } = actions(tenant, status);
    patch(
      about,
      card("Definition", null, h("div", "padded", definition(tenant, status, wiring))),
      tenant.can("deploy") &&
        card("Upkeep", null, h("ul", "offers padded", verify(), rebuild(), rollBack(), remove())),
    );
  });
  const log = live(
    signal,
    (turn) => tenant.get(projectionPath(name, "logs"), {}, turn),
    ({ text }) =>
      text === ""
        ? empty(
            "events",
            "Nothing has been printed",
            "What the fold writes with console.log, or to standard output or error, appears here.",
          )
        : h("div", { class: "log", tabindex: 0 }, h("pre", "", text)),
  );
  return [about, card("Log", null, log.element)];
}

/** @param {Visit} visit */
export const details = (visit) =>
  onceKnown(visit, () => [projectionHead(visit, "Details"), content(visit)]);
