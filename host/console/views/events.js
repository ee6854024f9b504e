// Events of one stream or of the whole log, newest first, as they arrive.

import { unlessMissing } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { askToAppend } from "../parts/append.js";
import { jsonLine } from "../parts/code.js";
import { button, checkField, linkButton, narrowing } from "../parts/controls.js";
import { eventDetails, linkTo, placeLink, targetOf, typeTag } from "../parts/event.js";
import { icon } from "../parts/icons.js";
import { empty, pageHead, row, table } from "../parts/layout.js";
import { PAGE_SIZE, paged } from "../parts/live.js";

/** @import {Tenant, Visit} from "../lib/tenant.js" */
/** @import {LogEvent} from "../lib/types.js" */

/** Where the event was read: for one that came through a link, the link's place. @param {LogEvent} event */
const placeOf = (event) => event.link ?? event;

/** @param {LogEvent} event */
const idOf = (event) => `${placeOf(event).revision}@${placeOf(event).stream}`;

/**
 * @param {Tenant} tenant @param {LogEvent} event @param {boolean} isOneStream
 * @param {boolean} isOpen @param {() => void} onclick
 */
function eventRows(tenant, event, isOneStream, isOpen, onclick) {
  const target = event.link ? event : targetOf(event);
  const number = count(isOneStream ? placeOf(event).revision : event.position);
  const opener = { class: "opener", "aria-expanded": String(isOpen), onclick };
  return [
    row(
      idOf(event),
      h("td", "", h("button", opener, icon(isOpen ? "down" : "right"), number)),
      !isOneStream && h("td", "value", placeLink(tenant, placeOf(event))),
      h("td", "value", typeTag(event.type)),
      h("td", "wide", h("div", "data", target && linkTo(tenant, target), jsonLine(event.data))),
      h("td", "muted", h("time", { title: event.time }, moment(event.time))),
    ),
    isOpen &&
      h(
        "tr",
        { class: "opened", "data-key": `open ${idOf(event)}` },
        h("td", { colspan: 5 }, eventDetails(tenant, event)),
      ),
  ];
}

/** @param {Visit} visit */
export function events({ tenant, params, signal }) {
  const [stream, from] = [params.get("stream"), params.get("from")];
  const query = {
    stream,
    from,
    category: params.get("category"),
    type: params.get("type"),
    raw: params.has("raw"),
  };
  /** @type {Set<string>} */
  const opened = new Set(stream !== null && from !== null ? [`${from}@${stream}`] : []);
  let isFollowing = from === null;

  /** @param {LogEvent[]} all */
  function draw(all) {
    const columns = [
      ...(stream === null ? ["Position", "Stream"] : ["Revision"]),
      "Type",
      "Data",
      "Time (UTC)",
    ];
    /** @param {string} id */
    const toggle = (id) => () => {
      // Or new events would push it out of sight.
      if (!opened.delete(id)) {
        opened.add(id);
        hold();
      }
      list.redraw();
    };
    return table(
      columns,
      all.map((it) =>
        eventRows(tenant, it, stream !== null, opened.has(idOf(it)), toggle(idOf(it))),
      ),
    );
  }

  const list = paged(signal, {
    async load(cursor, turn) {
      // Nothing arrives on an older page.
      if (cursor !== null) hold();
      const asked = { ...query, cursor, backwards: true, limit: PAGE_SIZE, stale: true };
      const page = await unlessMissing(tenant.get("events", asked, turn));
      return { items: page?.events ?? [], next: page?.next ?? null };
    },
    draw,
    none: () =>
      query.category || query.type
        ? empty(
            "search",
            "No event matches",
            "A category or a type must be given in full, and case counts.",
          )
        : empty("events", "No events here yet", "They appear as they are appended."),
    isHeld: () => !isFollowing,
    ways: ["Newer", "Older"],
  });

  const following = h("div", "actions end");
  function hold() {
    isFollowing = false;
    drawFollowing();
  }
  function drawFollowing() {
    if (from !== null) {
      const newest = linkButton(
        "Go to the newest",
        tenant.href("events", { ...query, from: null }),
      );
      return patch(
        following,
        h("span", "muted", `From ${stream === null ? "position" : "revision"} ${from} back`),
        newest,
      );
    }
    const toggle = () => {
      isFollowing = !isFollowing;
      drawFollowing();
      return isFollowing && list.restart();
    };
    const control = button(isFollowing ? "Hold" : "Follow", toggle, {
      icon: isFollowing ? "pause" : "play",
    });
    patch(
      following,
      h("span", isFollowing ? "pill running" : "pill", isFollowing ? "Following" : "Held"),
      control,
    );
  }
  drawFollowing();

  /** @param {Partial<typeof query>} change */
  function ask(change) {
    tenant.remember("events", Object.assign(query, change));
    list.restart();
  }
  /** @type {HTMLInputElement} */
  const raw = h("input", { checked: query.raw, onchange: () => ask({ raw: raw.checked }) });
  const toolbar = h(
    "div",
    "toolbar",
    stream === null && narrowing("Category", query.category, (category) => ask({ category })),
    narrowing("Type", query.type, (type) => ask({ type })),
    checkField("Links as stored", raw),
    following,
  );
  const append = () => askToAppend(tenant, { stream }, list.restart);
  const head = pageHead(stream ?? "Events", {
    trail: stream === null ? [] : [h("a", { href: tenant.href("streams") }, "Streams")],
    actions: tenant.can("write") && button("Append an event", append, { icon: "plus" }),
  });
  return [head, h("section", "card", toolbar, list.element)];
}
