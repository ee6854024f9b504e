// The navigation around every view.

import { hasStatus } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { projectionPath } from "./lib/tenant.js";
import { button } from "./parts/controls.js";
import { messageOf, notice } from "./parts/feedback.js";
import { icon } from "./parts/icons.js";
import { brand, named } from "./parts/layout.js";
import { switchTheme } from "./parts/theme.js";

/** @import {Children} from "./lib/dom.js" */
/** @import {Tenant} from "./lib/tenant.js" */
/** @import {Scope} from "./lib/types.js" */
/** @import {IconName} from "./parts/icons.js" */

/** @type {[page: string, label: string, IconName, Scope][]} */
const SECTIONS = [
  ["", "Overview", "overview", "read"],
  ["streams", "Streams", "streams", "read"],
  ["events", "Events", "events", "read"],
  ["deploy", "Deploy", "deploy", "deploy"],
  ["usage", "Usage", "usage", "read"],
  ["tenants", "Tenants", "tenants", "admin"],
];

/** @param {Tenant} tenant @param {HTMLElement} main @param {AbortSignal} signal */
export function shell(tenant, main, signal) {
  const pulse = tenant.can("read") ? tenant.pulse : null;
  const links = h("nav", { "aria-label": "Main" });
  const trouble = h("div", "trouble");
  let here = "";

  /** @param {string} page @param {Children} content */
  function link(page, ...content) {
    const isHere = here === page || (page !== "" && here.startsWith(`${page}/`));
    const props = { href: tenant.href(page), "aria-current": isHere && "page", "data-key": page };
    return h("a", props, content);
  }

  function draw() {
    const sections = SECTIONS.filter(([, , , scope]) => tenant.can(scope));
    const projections = (pulse?.statuses ?? []).map(({ name, status }) =>
      link(projectionPath(name), h("span", { class: `dot ${status}`, title: status }), named(name)),
    );
    patch(
      links,
      sections.map(([page, label, picture]) => link(page, icon(picture), label)),
      projections.length > 0 && h("p", "caption", "Projections"),
      projections,
    );
    const error = pulse?.error;
    const retrying = hasStatus(error, 0) && " What you see may be out of date. Trying again…";
    patch(trouble, !!error && notice("warn", messageOf(error), retrying));
  }

  /** @param {boolean} isOpen */
  const open = (isOpen) => menu.setAttribute("aria-expanded", String(isOpen));
  const menu = button("Menu", () => open(menu.ariaExpanded !== "true"), {
    kind: "quiet",
    icon: "menu",
    isIconOnly: true,
  });
  const scopes = tenant.session.identity.scopes.join(", ");
  const element = h(
    "div",
    "shell",
    h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to content"),
    h(
      "aside",
      "",
      h("header", "", brand(), menu),
      h(
        tenant.can("admin") ? "a" : "div",
        { class: "tenant", href: tenant.can("admin") && tenant.href("tenants") },
        h("span", "", h("span", "hint", "Tenant"), named(tenant.name)),
        tenant.can("admin") && icon("right"),
      ),
      links,
      h(
        "footer",
        "",
        h("span", { class: "hint", title: "What this token allows" }, scopes),
        button("Switch theme", switchTheme, { kind: "quiet", icon: "theme", isIconOnly: true }),
        button("Sign out", () => tenant.session.signOut(), {
          kind: "quiet",
          icon: "out",
          isIconOnly: true,
        }),
      ),
    ),
    h("div", "content", trouble, main),
  );
  pulse?.watch(signal, draw);

  /** Shows where the user is. @param {string} page */
  function mark(page) {
    here = page;
    open(false);
    draw();
  }
  return { element, mark };
}
