// All tenants with their usage, for an admin.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration } from "../lib/format.js";
import { apiPath, pageHref } from "../lib/tenant.js";
import { button, field, linkButton, textInput } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { toast } from "../parts/feedback.js";
import { card, empty, namedLink, pageHead, row, table } from "../parts/layout.js";
import { paged } from "../parts/live.js";
import { tokensCard } from "../parts/tokens.js";

/** @import {Session} from "../lib/session.js" */
/** @import {Visit} from "../lib/tenant.js" */
/** @import {Usage} from "../lib/types.js" */
/** @typedef {{name: string, usage: Usage | Problem}} Listed */

/** Reading a tenant's usage opens its files, and a server keeps only so many open. */
const PAGE_SIZE = 20;
const PERIOD_MS = 15_000;

/** @param {Session} session @param {() => unknown} created */
function askToCreate(session, created) {
  const name = textInput({ required: true });
  const work = () =>
    session.request("POST", "/v1/tenants", { json: { name: name.value.trim() } }).then(created);
  const content = field("Name", name, "Up to 64 lower-case letters, digits, “-” and “_”.");
  ask({ title: "Create a tenant", content, action: "Create", work });
}

/** @param {Session} session @param {string} name @param {() => unknown} removed */
function askToRemove(session, name, removed) {
  const typed = textInput({ required: true });
  async function work() {
    if (typed.value !== name) throw new Error("That is not the tenant’s name.");
    await session.request("DELETE", `/v1/tenants/${name}`);
    toast(`${name} has been removed.`);
    await removed();
  }
  const content = [
    h("p", "muted", "All of its events, projections and tokens go. This cannot be undone."),
    field("Type its name to confirm", typed),
  ];
  ask({ title: `Remove ${name}?`, content, action: "Remove for good", work, isDangerous: true });
}

/** @param {Visit} visit */
export function tenants({ tenant, signal }) {
  const { session } = tenant;

  /** @param {string} name */
  async function removed(name) {
    if (name === tenant.name) location.hash = pageHref("default", "tenants");
    await Promise.all([list.refresh(), tokens.refresh()]);
  }

  /** @param {Listed} listed */
  function tenantRow({ name, usage }) {
    const figures =
      usage instanceof Problem
        ? h("td", { class: "value muted", colspan: 4 }, usage.message)
        : [
            count(usage.events),
            bytes(usage.storage_bytes),
            duration(usage.cpu_ms),
            bytes(usage.peak_memory_bytes),
          ].map((it) => h("td", "number", it));
    return row(
      name,
      h("td", "lead", namedLink(name, pageHref(name))),
      figures,
      h(
        "td",
        "number",
        linkButton("Limits", pageHref(name, "usage"), { kind: "quiet" }),
        button("Remove", () => askToRemove(session, name, () => removed(name)), { kind: "quiet" }),
      ),
    );
  }

  const list = paged(signal, {
    async load(cursor, signal) {
      const page = await session.request("GET", "/v1/tenants", {
        params: { cursor, limit: PAGE_SIZE },
        signal,
      });
      /** @type {Listed[]} */
      const items = [];
      for (const { name } of page.tenants) {
        // One tenant's damaged files must not hide the others.
        const usage = await session
          .request("GET", apiPath(name, "usage"), { signal })
          .catch((error) => error);
        signal.throwIfAborted();
        items.push({ name, usage });
      }
      return { items, next: page.next };
    },
    draw: (/** @type {Listed[]} */ all) =>
      table(
        ["Name", "#Events", "#Storage", "#CPU time", "#Peak memory", "#Actions"],
        all.map(tenantRow),
      ),
    periodMs: PERIOD_MS,
    none: () =>
      empty(
        "tenants",
        "No tenants yet",
        "Each tenant has a log, projections and limits of its own.",
      ),
  });
  const tokens = tokensCard(tenant, signal);
  const create = button("New tenant", () => askToCreate(session, list.refresh), { icon: "plus" });
  const about = "Each has a log, projections and limits of its own. Choose one to work in it.";
  return [pageHead("Tenants", { about }), card("Tenants", create, list.element), tokens.element];
}
