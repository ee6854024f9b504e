// Which view each page has, and which scope it needs.

import { h } from "./lib/dom.js";
import { askToAppend } from "./parts/append.js";
import { button, linkButton } from "./parts/controls.js";
import { empty, pageHead } from "./parts/layout.js";
import { deploy } from "./views/deploy.js";
import { details } from "./views/details.js";
import { events } from "./views/events.js";
import { key } from "./views/key.js";
import { overview } from "./views/overview.js";
import { results } from "./views/results.js";
import { streams } from "./views/streams.js";
import { tenants } from "./views/tenants.js";
import { usage } from "./views/usage.js";

/** @import {Child} from "./lib/dom.js" */
/** @import {Tenant, Visit} from "./lib/tenant.js" */
/** @import {Scope} from "./lib/types.js" */

/** @type {[RegExp, Scope, (visit: Visit) => Child][]} */
const ROUTES = [
  [/^$/, "read", overview],
  [/^projections\/([\w-]+)$/, "read", results],
  [/^projections\/([\w-]+)\/key$/, "read", key],
  [/^projections\/([\w-]+)\/details$/, "read", details],
  [/^streams$/, "read", streams],
  [/^events$/, "read", events],
  [/^deploy$/, "deploy", deploy],
  [/^usage$/, "read", usage],
  [/^tenants$/, "admin", tenants],
];

/** @param {Tenant} tenant @param {Scope} scope */
function notAllowed(tenant, scope) {
  const explained = empty(
    "key",
    `This page needs the scope “${scope}”`,
    `Your token has only: ${tenant.session.identity.scopes.join(", ")}. An admin can make another.`,
    tenant.can("write") && button("Append an event", () => askToAppend(tenant)),
    tenant.can("deploy") && linkButton("Deploy a projection", tenant.href("deploy")),
  );
  return [pageHead("Not allowed"), h("div", "card", explained)];
}

/** @param {string} page @param {Omit<Visit, "name">} visit @returns {Child} */
export function viewOf(page, visit) {
  const { tenant } = visit;
  for (const [pattern, scope, view] of ROUTES) {
    const [found, name = ""] = pattern.exec(page) ?? [];
    if (found === undefined) continue;
    return tenant.can(scope) ? view({ ...visit, name }) : notAllowed(tenant, scope);
  }
  const home = linkButton("Go to the overview", tenant.href());
  const lost = empty("search", "There is no such page", "The address may be incomplete.", home);
  return [pageHead("Not found"), h("div", "card", lost)];
}
