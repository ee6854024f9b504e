// A projection's results, as a table to search, filter and sort.

import { h, patch } from "../lib/dom.js";
import { isNumber, members, oneLine } from "../lib/json.js";
import { projectionPath } from "../lib/tenant.js";
import { jsonLine } from "../parts/code.js";
import { button, narrowing, textInput } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { empty, named, namedLink, row, table } from "../parts/layout.js";
import { PAGE_SIZE, paged } from "../parts/live.js";
import { onceKnown, projectionHead } from "./projection.js";

/** @import {Visit} from "../lib/tenant.js" */
/** @import {Entry, JsonText, Wiring} from "../lib/types.js" */

/**
 * @typedef {object} Query As the API and the address both spell it.
 * @property {string | null} prefix
 * @property {string | null} search
 * @property {string[]} where
 * @property {string | null} order_by
 * @property {boolean} desc
 */

const MOST_COLUMNS = 12;

/** @param {JsonText | undefined} value */
function cell(value) {
  if (value === undefined) return h("td");
  if (isNumber(value)) return h("td", "number", oneLine(value));
  return h(
    "td",
    "value",
    value.startsWith('"') && value !== '""'
      ? named(JSON.parse(value).slice(0, 240))
      : jsonLine(value),
  );
}

/** @param {Visit} visit @param {Entry[]} entries @param {Query} query @param {(change: Partial<Query>) => void} ask */
function resultTable({ tenant, name }, entries, query, ask) {
  const states = entries.map(({ state }) => members(state));
  const all = states.includes(null)
    ? []
    : [...new Set(states.flatMap((it) => [...(it?.keys() ?? [])]))];
  // States that are maps by some id have no columns in common.
  const fields = all.length > MOST_COLUMNS ? [] : all;

  /** @param {string | null} field Null is the key. */
  function heading(field) {
    const isSorted = query.order_by === field;
    const values = field === null ? [] : states.flatMap((it) => it?.get(field) ?? []);
    const kind = values.length > 0 && values.every(isNumber) ? "number" : null;
    const label = field === null ? "Key" : named(field);
    // A dot would be read as a step into an object.
    if (field === "" || field?.includes(".")) return h("th", { class: kind }, label);
    const onclick = () => ask({ order_by: field, desc: isSorted && !query.desc });
    const props = {
      class: kind,
      "aria-sort": isSorted && (query.desc ? "descending" : "ascending"),
    };
    return h(
      "th",
      props,
      h("button", { onclick }, label, isSorted && icon(query.desc ? "down" : "up")),
    );
  }

  const rows = entries.map(({ key, state }, at) =>
    row(
      key,
      h("td", "lead", namedLink(key, tenant.keyHref(name, key))),
      fields.length > 0
        ? fields.map((field) => cell(states[at]?.get(field)))
        : h("td", "wide", jsonLine(state)),
    ),
  );
  return table([heading(null), ...(fields.length > 0 ? fields.map(heading) : ["State"])], rows);
}

/** @param {Visit} visit @param {Wiring} wiring */
function browser(visit, wiring) {
  const { tenant, name, params, signal } = visit;
  /** @type {Query} */
  const query = {
    prefix: params.get("prefix"),
    search: params.get("search"),
    where: params.getAll("where"),
    order_by: params.get("order_by"),
    desc: params.has("desc"),
  };
  const list = paged(signal, {
    async load(cursor, turn) {
      const asked = { ...query, cursor, limit: PAGE_SIZE, stale: true };
      const { results, next } = await tenant.get(projectionPath(name, "results"), asked, turn);
      return { items: results, next };
    },
    draw: (/** @type {Entry[]} */ entries) => resultTable(visit, entries, query, ask),
    none: () =>
      query.prefix || query.search || query.where.length > 0
        ? empty(
            "search",
            "No result matches",
            "A search finds whole words, and a filter compares a field of the state.",
          )
        : empty(
            "projection",
            "No results yet",
            "Each key appears here with its state, once an event for it has been folded.",
          ),
  });

  const chips = h("div", "actions");
  function drawChips() {
    /** @param {string} filter */
    function chip(filter) {
      const drop = () => ask({ where: query.where.filter((other) => other !== filter) });
      return h(
        "span",
        "chip",
        named(filter),
        button(`Remove ${filter}`, drop, { kind: "quiet", icon: "close", isIconOnly: true }),
      );
    }
    patch(chips, query.where.map(chip));
  }
  drawChips();

  /** @param {Partial<Query>} change */
  function ask(change) {
    tenant.remember(projectionPath(name), Object.assign(query, change));
    drawChips();
    list.restart();
  }

  const example = `${wiring.index.at(-1) ?? "field"}>=100`;
  const filter = textInput({
    "aria-label": "Filter",
    placeholder: `Filter, such as ${example}`,
    required: true,
  });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    ask({ where: [...new Set([...query.where, filter.value.trim()])] });
    filter.value = "";
  }
  const toolbar = h(
    "div",
    "toolbar",
    wiring.search.length > 0 &&
      narrowing(`Search ${wiring.search.join(", ")}`, query.search, (search) => ask({ search })),
    narrowing("Key starts with", query.prefix, (prefix) => ask({ prefix })),
    h("form", { onsubmit }, filter, h("button", "button", "Add filter")),
    chips,
  );
  return h("section", { class: "card", "aria-label": "Results" }, toolbar, list.element);
}

/** @param {Visit} visit */
export const results = (visit) =>
  onceKnown(visit, (wiring) => [projectionHead(visit, "Results"), browser(visit, wiring)]);
