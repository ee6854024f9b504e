// Signs in, and shows the view that the address names.

import { hasStatus } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { Session } from "./lib/session.js";
import { Tenant, pageHref } from "./lib/tenant.js";
import { closeDialogs } from "./parts/dialog.js";
import { messageOf } from "./parts/feedback.js";
import { restoreTheme } from "./parts/theme.js";
import { viewOf } from "./routes.js";
import { shell } from "./shell.js";
import { signIn } from "./views/sign-in.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));

/** Exchanges a sign-in link's code, and takes it out of the address and the history. */
async function firstSession() {
  const link = new URLSearchParams(location.hash.slice(1));
  const [code, tenant] = [link.get("code"), link.get("tenant")];
  if (code === null) return Session.resume();
  history.replaceState(null, "", tenant === null ? "#/" : pageHref(tenant));
  try {
    return await Session.fromCode(code);
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
    const session = await Session.resume();
    if (session) return session;
    throw new Error("This link has been used, or has expired.", { cause: error });
  }
}

/** The address is `#/TENANT/PAGE?PARAMS`. */
function address() {
  const [, tenant = "", page = "", query] = /^#\/([^/?]*)\/?([^?]*)(.*)/.exec(location.hash) ?? [];
  return { tenantName: tenant, page, params: new URLSearchParams(query) };
}

/** Follows the address until the session ends. @param {Session} session */
function browse(session) {
  const main = h("main", { id: "main", tabindex: -1 });
  /** @type {{tenant: Tenant, leaving: AbortController, mark: (page: string) => void} | undefined} */
  let current;
  let visiting = new AbortController();

  function show() {
    const { tenantName, page, params } = address();
    const own = session.identity.tenant;
    if (tenantName === "" || (own !== null && tenantName !== own)) {
      history.replaceState(null, "", pageHref(own ?? "default"));
      return show();
    }
    visiting.abort();
    visiting = new AbortController();
    closeDialogs();
    if (current?.tenant.name !== tenantName) {
      current?.leaving.abort();
      const leaving = new AbortController();
      const tenant = new Tenant(session, tenantName, leaving.signal);
      const { element, mark } = shell(tenant, main, leaving.signal);
      app.replaceChildren(element);
      current = { tenant, leaving, mark };
    }
    current.mark(page);
    const view = viewOf(page, { tenant: current.tenant, params, signal: visiting.signal });
    main.replaceChildren(h("div", "page", view));
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }

  addEventListener("hashchange", show, { signal: session.signal });
  session.signal.addEventListener("abort", () => {
    visiting.abort();
    current?.leaving.abort();
    closeDialogs();
    app.replaceChildren(signIn(session.signal.reason, browse));
  });
  show();
}

addEventListener("hashchange", (event) => {
  // A sign-in link opened in a tab that already has the console loads nothing by itself.
  if (!location.hash.startsWith("#code=")) return;
  event.stopImmediatePropagation();
  location.reload();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement?.closest("input, textarea, dialog")) return;
  const search = app.querySelector("input[type=search]");
  if (!(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});

restoreTheme();
firstSession().then(
  (session) => (session ? browse(session) : app.replaceChildren(signIn("", browse))),
  (error) => app.replaceChildren(signIn(messageOf(error), browse)),
);
