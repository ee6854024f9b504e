// Lists, creates and revokes tokens.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { button, checkField, field, textInput } from "./controls.js";
import { ask } from "./dialog.js";
import { card, command, empty, table } from "./layout.js";
import { PAGE_SIZE, paged } from "./live.js";

/** @import {Tenant} from "../lib/tenant.js" */
/** @import {Token} from "../lib/types.js" */

const SCOPES = {
  read: "Events, results, status and usage.",
  write: "Appending, importing and deleting events.",
  deploy: "Deploying and controlling projections, which shows data too.",
};

/** @param {Tenant} tenant @param {() => unknown} created */
function askToCreate({ session, name }, created) {
  const owner = textInput({ required: true, value: name });
  const choices = Object.entries(SCOPES).map(([scope, hint]) => ({
    scope,
    hint,
    box: h("input", { checked: scope === "read" }),
  }));
  async function work() {
    const scopes = choices.filter(({ box }) => box.checked).map(({ scope }) => scope);
    const { token } = await session.request("POST", "/v1/tokens", {
      json: { tenant: owner.value.trim(), scopes },
    });
    const content = [h("p", "muted", "Copy it now. It cannot be shown again."), command(token)];
    ask({ title: "The new token", content, action: "Done" });
    created();
  }
  const content = [
    field("Tenant", owner),
    choices.map(({ scope, box, hint }) => checkField(scope, box, hint)),
  ];
  ask({ title: "Create a token", content, action: "Create", work });
}

/** @param {Tenant} tenant @param {AbortSignal} signal */
export function tokensCard(tenant, signal) {
  const { session } = tenant;

  /** @param {Token} token */
  function tokenRow({ id, tenant: owner, scopes, created }) {
    const isOwn = id === session.identity.id;
    const work = () => session.request("DELETE", `/v1/tokens/${id}`).then(refresh);
    const content = h(
      "p",
      "muted",
      `Whatever uses it loses access at once${isOwn ? ", and that includes you" : ""}.`,
    );
    const revoke = () =>
      ask({ title: `Revoke ${id}?`, content, action: "Revoke", work, isDangerous: true });
    return h(
      "tr",
      { "data-key": id },
      h("td", "", h("code", "", id), isOwn && [" ", h("span", "tag", "yours")]),
      h("td", "", owner ?? h("span", "muted", "All")),
      h("td", "", scopes.join(", ")),
      h("td", "muted", moment(created)),
      h("td", "number", button("Revoke", revoke, { kind: "quiet" })),
    );
  }

  const list = paged(signal, {
    async load(cursor, signal) {
      const page = await session.request("GET", "/v1/tokens", {
        params: { cursor, limit: PAGE_SIZE },
        signal,
      });
      return { items: page.tokens, next: page.next };
    },
    draw: (/** @type {Token[]} */ all) =>
      table(["Id", "Tenant", "Scopes", "Created (UTC)", "#Actions"], all.map(tokenRow)),
    none: () => empty("key", "No tokens", "A token lets a program or a person into one tenant."),
  });
  /** @type {() => Promise<void>} */
  const refresh = list.refresh;
  const create = button("New token", () => askToCreate(tenant, refresh), { icon: "plus" });
  return { element: card("Tokens", create, list.element), refresh };
}
