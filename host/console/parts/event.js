// Shows one event.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { members } from "../lib/json.js";
import { jsonBlock } from "./code.js";
import { icon } from "./icons.js";
import { facts, named, namedLink } from "./layout.js";

/** @import {Tenant} from "../lib/tenant.js" */
/** @import {LogEvent} from "../lib/types.js" */
/** @typedef {{stream: string, revision: number}} Place */

/** Where a link, read as it is stored, points. @param {LogEvent} event @returns {Place | null} */
export function targetOf({ type, data }) {
  if (data === null) return null;
  if (type === "$>") {
    const [, revision, stream] = /^(\d+)@(.+)$/s.exec(JSON.parse(data)) ?? [];
    return stream ? { stream, revision: Number(revision) } : null;
  }
  const { stream, sequence } = type === "$link" && members(data) ? JSON.parse(data) : {};
  return typeof stream === "string" ? { stream, revision: sequence } : null;
}

/** A link to an event in its stream. @param {Tenant} tenant @param {Place} place */
export function placeLink(tenant, { stream, revision }) {
  const href = tenant.href("events", { stream, from: revision });
  return h("span", "place", namedLink(stream, href), h("span", "muted", `#${revision}`));
}

/** @param {Tenant} tenant @param {Place} target */
export const linkTo = (tenant, target) =>
  h("span", "link-to", icon("link"), h("span", "unseen", "links to"), placeLink(tenant, target));

/** @param {string} type */
export const typeTag = (type) => h("span", "tag", named(type));

/** @param {Tenant} tenant @param {LogEvent} event */
export function eventDetails(tenant, event) {
  const { position, stream, type, time, data, id, metadata, link } = event;
  // Another projection's result has no place in the log.
  const about =
    position === 0
      ? { "Result of": typeTag(type), Key: namedLink(stream, tenant.keyHref(type, stream)) }
      : {
          Type: typeTag(type),
          Stream: placeLink(tenant, event),
          "Linked from": link && placeLink(tenant, link),
          Position: count(position),
          Time: time,
          Id: id && named(id),
        };
  return h(
    "div",
    "event stack",
    facts(about),
    jsonBlock(data ?? "null"),
    metadata && [h("h3", "", "Metadata"), jsonBlock(metadata)],
  );
}
