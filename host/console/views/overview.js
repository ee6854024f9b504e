// All of a tenant at a glance.

import { h, patch } from "../lib/dom.js";
import { compact, count, counted } from "../lib/format.js";
import { projectionPath } from "../lib/tenant.js";
import { FIRST_EVENT, askToAppend } from "../parts/append.js";
import { ceiling, chart, sparkline } from "../parts/chart.js";
import { button, linkButton } from "../parts/controls.js";
import { notice } from "../parts/feedback.js";
import { flowPicture } from "../parts/flow.js";
import { icon } from "../parts/icons.js";
import {
  card,
  command,
  loading,
  named,
  namedLink,
  pageHead,
  pill,
  row,
  stat,
  table,
} from "../parts/layout.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Pulse} from "../lib/pulse.js" */
/** @import {Tenant, Visit} from "../lib/tenant.js" */

/** @param {Tenant} tenant */
function firstSteps(tenant) {
  const { head } = tenant.pulse;
  const run = `foldhost${tenant.name === "default" ? "" : ` --tenant ${tenant.name}`}`;
  const { stream, type, data } = FIRST_EVENT;
  /** @param {Child} mark @param {string} title @param {string} text @param {Child} action @param {string} line */
  const step = (mark, title, text, action, line) =>
    h(
      "li",
      "",
      h("span", "badge", mark),
      h(
        "div",
        "stack",
        h("div", "", h("h3", "", title), h("p", "muted", text)),
        h("div", "actions", action),
        command(line),
      ),
    );
  const appending = step(
    head > 0 ? icon("check") : 1,
    "Append an event",
    head > 0
      ? `The log has ${counted(head, "event")}.`
      : "An event is a fact in a stream, such as a credit to an account.",
    tenant.can("write")
      ? button("Append an event", () => askToAppend(tenant, FIRST_EVENT), {
          kind: head > 0 ? undefined : "primary",
        })
      : "This needs a token with the scope “write”.",
    `${run} append ${stream} ${type} '${data}'`,
  );
  const deploying = step(
    2,
    "Deploy a projection",
    "A projection folds each stream’s events into a state, and keeps it up to date. Start from a short script here, or from a project in your own editor.",
    tenant.can("deploy")
      ? linkButton("Write a projection", tenant.href("deploy", { suggest: "balances" }), {
          kind: head > 0 ? "primary" : undefined,
        })
      : "This needs a token with the scope “deploy”.",
    `foldhost new balances --lang ts && ${run} deploy balances balances`,
  );
  return card("Get started", null, h("ol", "steps", appending, deploying));
}

/** @param {Tenant} tenant */
function faults(tenant) {
  return tenant.pulse.statuses.map(({ name, fault }) => {
    if (!fault) return null;
    const summary = h(
      "span",
      "clip",
      h("strong", "", named(name), " has faulted: "),
      named(fault.message.split("\n")[0]),
    );
    return notice(
      "bad",
      h("div", "spread", summary, h("a", { href: tenant.href(projectionPath(name)) }, "Inspect")),
    );
  });
}

/** @param {Pulse} pulse */
function figures({ head, statuses, samples }) {
  const rates = samples.flatMap(({ time, rate }) => (rate === null ? [] : [{ time, value: rate }]));
  const lags = samples.map(({ time, lags }) => ({ time, value: Math.max(0, ...lags.values()) }));
  const phases = [...Map.groupBy(statuses, ({ status }) => status)];
  const [last] = statuses.toSorted((a, b) => b.lag - a.lag);
  const keys = statuses.reduce((sum, { keys }) => sum + keys, 0);
  const now = (/** @type {string} */ value, /** @type {string} */ unit) =>
    h("span", "", h("strong", "", value), unit);
  return [
    h(
      "dl",
      "stats",
      stat("Events", count(head), "written to the log"),
      stat(
        "Projections",
        statuses.length,
        phases.map(([phase, all]) => `${all.length} ${phase}`).join(", "),
      ),
      stat("Results", count(keys), "keys with a state"),
      stat(
        "Furthest behind",
        last.lag > 0 ? named(last.name) : "None",
        last.lag > 0 ? `by ${counted(last.lag, "event")}` : "all have caught up",
      ),
    ),
    h(
      "div",
      "halves",
      card(
        "Throughput",
        now(compact(rates.at(-1)?.value ?? 0), " events a second"),
        chart("Events a second", rates),
      ),
      card(
        "Lag",
        now(compact(last.lag), ` ${last.lag === 1 ? "event" : "events"} behind, at most`),
        chart("Greatest lag", lags),
      ),
    ),
  ];
}

/** @param {Tenant} tenant */
function projections(tenant) {
  const { statuses, samples } = tenant.pulse;
  const top = ceiling(samples.map(({ lags }) => Math.max(0, ...lags.values())));
  const rows = statuses.map(({ name, status, version, keys, position, lag }) =>
    row(
      name,
      h("td", "lead", namedLink(name, tenant.href(projectionPath(name)))),
      h("td", "", pill(status)),
      [version, keys, position, lag].map((number) => h("td", "number", count(number))),
      h(
        "td",
        "spark",
        sparkline(
          samples.map(({ time, lags }) => ({ time, value: lags.get(name) ?? 0 })),
          top,
        ),
      ),
    ),
  );
  const columns = ["Name", "Status", "#Version", "#Keys", "#Position", "#Lag", "Recent lag"];
  return card("Projections", null, table(columns, rows));
}

/** @param {Visit} visit */
export function overview({ tenant, signal }) {
  const { pulse } = tenant;
  const [alerts, body] = [h("div", "stack"), h("div", "sections")];
  pulse.watch(signal, () => {
    patch(alerts, faults(tenant));
    if (!pulse.isLoaded) patch(body, !pulse.error && loading());
    else if (pulse.statuses.length === 0) patch(body, firstSteps(tenant));
    else patch(body, figures(pulse), card("Flow", null, flowPicture(tenant)), projections(tenant));
  });
  const actions =
    tenant.can("deploy") && linkButton("New projection", tenant.href("deploy"), { icon: "plus" });
  return [pageHead("Overview", { actions }), alerts, body];
}
