// The list of streams.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { FIRST_EVENT, askToAppend } from "../parts/append.js";
import { button, narrowing } from "../parts/controls.js";
import { empty, namedLink, pageHead, row, table } from "../parts/layout.js";
import { PAGE_SIZE, paged } from "../parts/live.js";

/** @import {Visit} from "../lib/tenant.js" */
/** @import {Stream} from "../lib/types.js" */

/** @param {Visit} visit */
export function streams({ tenant, params, signal }) {
  let prefix = params.get("prefix");

  /** @param {Stream} stream */
  function streamRow({ stream, events, revision }) {
    const [category] = stream.split("-");
    return row(
      stream,
      h("td", "lead", namedLink(stream, tenant.href("events", { stream }))),
      h("td", "value muted", category && namedLink(category, tenant.href("events", { category }))),
      h("td", "number", count(events)),
      h("td", "number", count(revision)),
    );
  }

  const list = paged(signal, {
    async load(cursor, turn) {
      const page = await tenant.get(
        "streams",
        { prefix, cursor, limit: PAGE_SIZE, stale: true },
        turn,
      );
      return { items: page.streams, next: page.next };
    },
    draw: (/** @type {Stream[]} */ all) =>
      table(["Stream", "Category", "#Events", "#Last revision"], all.map(streamRow)),
    none: () =>
      prefix
        ? empty(
            "search",
            "No stream matches",
            "Names are matched from their start, and case counts.",
          )
        : empty(
            "streams",
            "No streams yet",
            "A stream comes into being with its first event. “foldhost import” makes events of any CSV or JSON file.",
            tenant.can("write") &&
              button("Append the first event", () => askToAppend(tenant, FIRST_EVENT, appended), {
                kind: "primary",
              }),
          ),
  });
  /** @type {() => unknown} */
  const appended = list.refresh;
  const search = narrowing("Name starts with", prefix, (typed) => {
    prefix = typed;
    tenant.remember("streams", { prefix });
    list.restart();
  });
  const actions =
    tenant.can("write") &&
    button("Append an event", () => askToAppend(tenant, {}, appended), { icon: "plus" });
  return [
    pageHead("Streams", { actions }),
    h("section", "card", h("div", "toolbar", search), list.element),
  ];
}
