// What the pages of one projection have in common.

import { h, patch } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { projectionPath } from "../lib/tenant.js";
import { actions } from "../parts/actions.js";
import { linkButton } from "../parts/controls.js";
import { faultPanel } from "../parts/fault.js";
import { notice } from "../parts/feedback.js";
import { empty, loading, pageHead, pill } from "../parts/layout.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Visit} from "../lib/tenant.js" */
/** @import {Wiring} from "../lib/types.js" */

/**
 * Shows the content once the projection is known to exist.
 * @param {Visit} visit @param {(wiring: Wiring) => Child} content
 */
export function onceKnown({ tenant, name, signal }, content) {
  const { pulse } = tenant;
  const [element, waiting] = [h("div", "sections"), new AbortController()];
  signal.addEventListener("abort", () => waiting.abort());
  pulse.watch(waiting.signal, () => {
    const wiring = pulse.wiring(name);
    if (wiring) {
      waiting.abort();
      element.replaceChildren();
      patch(element, content(wiring));
    } else if (pulse.isLoaded) {
      const home = linkButton("Go to the overview", tenant.href());
      const missing = empty(
        "projection",
        `There is no projection “${name}”`,
        "It may have been removed.",
        home,
      );
      patch(element, pageHead("Not found"), h("div", "card", missing));
    } else patch(element, !pulse.error && loading());
  });
  return element;
}

/** The panel of whichever fault the projection has. @param {Visit} visit */
function presentFault({ tenant, name, signal }) {
  const [element, remedies] = [h("div"), h("ul", "offers")];
  let [shown, showing] = ["", new AbortController()];
  signal.addEventListener("abort", () => showing.abort());
  tenant.pulse.watch(signal, () => {
    const status = tenant.pulse.status(name);
    if (status?.fault && tenant.can("deploy")) {
      const { fix, skip, rollBack, resume } = actions(tenant, status);
      patch(remedies, fix(), skip(), rollBack(), resume());
    } else patch(remedies, h("li", "muted", "That needs a token with the scope “deploy”."));

    const identity = JSON.stringify([status?.fault, status?.version, status?.position]);
    if (identity === shown) return;
    showing.abort();
    [shown, showing] = [identity, new AbortController()];
    element.replaceChildren();
    if (status?.fault)
      element.append(faultPanel(tenant, status, status.fault, remedies, showing.signal));
  });
  return element;
}

/** @param {Visit} visit @param {"Results" | "Details"} tab */
export function projectionHead(visit, tab) {
  const { tenant, name, signal } = visit;
  const head = h("div", "sections");
  tenant.pulse.watch(signal, () => {
    const status = tenant.pulse.status(name);
    if (!status) return patch(head, pageHead(name, { about: "It has been removed." }));
    const { version, keys, lag, failed_deploy: failure } = status;
    const { edit, pauseOrResume } = actions(tenant, status);
    const progress = lag > 0 ? `${counted(lag, "event")} behind` : "up to date";
    patch(
      head,
      pageHead(name, {
        beside: pill(status.status),
        about: `Version ${version} · ${counted(keys, "key")} · ${progress}`,
        actions: tenant.can("deploy") && [pauseOrResume(), edit()],
      }),
      failure && notice("warn", `The last deploy did not take over: ${failure}`),
    );
  });
  const pages = { Results: projectionPath(name), Details: projectionPath(name, "details") };
  const tabs = Object.entries(pages).map(([label, page]) =>
    h("a", { href: tenant.href(page), "aria-current": label === tab && "page" }, label),
  );
  return [head, presentFault(visit), h("nav", { class: "tabs", "aria-label": "Projection" }, tabs)];
}
