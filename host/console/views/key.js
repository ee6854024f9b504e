// One key: its state, live or as of an earlier position, and the events that made it.

import { h, patch } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { History } from "../lib/history.js";
import { projectionPath } from "../lib/tenant.js";
import { diffBlock, jsonBlock, jsonLine } from "../parts/code.js";
import { button } from "../parts/controls.js";
import { eventDetails, typeTag } from "../parts/event.js";
import { notice, whileBusy } from "../parts/feedback.js";
import { card, empty, named, namedLink, pageHead } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { onceKnown } from "./projection.js";

/** @import {Visit} from "../lib/tenant.js" */
/** @import {Input, JsonText, Wiring} from "../lib/types.js" */

/** An earlier state is folded anew, so none is asked for while the slider is on the move. */
const SLIDING_MS = 120;
/** Finding a key's inputs can mean a search of the log, so it is this rare while the state stays the same. */
const UNCHANGED_MS = 15_000;
/** A live state that has changed may tell of a delete, which changes earlier ones too. */
const CHANGED_MS = 3000;

class KeyPage {
  /** The position that is shown, or null for the live state. @type {number | null} */
  at;
  /** The list stands still while the user looks at anything but its live end. */
  isHeld = false;
  /** Earlier states by position. @type {Map<number, JsonText | null>} */
  past = new Map();
  /** The version and live state that those go with, and when they were begun. */
  pastOf = { version: 0, state: /** @type {JsonText | null} */ (null), time: -Infinity };
  /** A delete or a new version has changed the past, so the inputs are read again. */
  isRewritten = false;
  /** The live state, as it was last seen. @type {JsonText | null} */
  latest = null;
  /** What that was when the inputs were read, and when. */
  listed = { state: this.latest, time: -Infinity };
  slider = h("input", {
    type: "range",
    min: 0,
    "aria-label": "History",
    oninput: () => this.slide(),
    onchange: () => this.reachBack(),
  });
  controls = h("div", "spread");
  timer = 0;

  /** @param {Visit} visit @param {Wiring} wiring */
  constructor(visit, wiring) {
    const { tenant, name, params, signal } = (this.visit = visit);
    this.key = params.get("key") ?? "";
    this.at = params.has("at") ? Number(params.get("at")) : null;
    this.readsResults = (wiring.from.results ?? []).length > 0;
    this.history = new History(tenant, name, this.key);
    this.state = live(
      signal,
      (turn) => this.loadState(turn),
      (states) => this.drawState(states),
    );
    this.inputs = live(
      signal,
      (turn) => this.loadInputs(turn),
      () => this.drawInputs(),
    );
    this.drawSlider();
  }

  get isLive() {
    return this.at === null && !this.isHeld;
  }

  /** The slider's stops before the live end. Results have no arrivals, so their stops are all positions. */
  get stops() {
    if (this.readsResults) {
      const length = this.visit.tenant.pulse.status(this.visit.name)?.position ?? 0;
      return {
        length,
        at: (/** @type {number} */ stop) => stop + 1,
        stopOf: (/** @type {number} */ at) => at - 1,
      };
    }
    const { arrivals } = this.history;
    const stopOf = (/** @type {number} */ at) =>
      Math.max(
        0,
        arrivals.findLastIndex((it) => it <= at),
      );
    return { length: arrivals.length, at: (/** @type {number} */ stop) => arrivals[stop], stopOf };
  }

  /** @param {AbortSignal} turn */
  async loadInputs(turn) {
    const now = { state: this.latest, time: performance.now() };
    const isDue = now.state !== this.listed.state || now.time > this.listed.time + UNCHANGED_MS;
    if (this.isRewritten || (isDue && (this.isLive || this.history.inputs.length === 0))) {
      await this.history.readNewest(turn);
      [this.listed, this.isRewritten] = [now, false];
    }
    this.drawSlider();
  }

  /** @param {AbortSignal} turn */
  async loadState(turn) {
    const { at, key, past } = this;
    const { tenant, name } = this.visit;
    this.latest = await tenant.state(name, key, null, turn);
    if (at === null) return { at, state: this.latest, before: null };

    const [version, time] = [tenant.pulse.status(name)?.version ?? 0, performance.now()];
    const [then, shown] = [this.pastOf, past.get(at)];
    const lasts = this.latest === then.state ? UNCHANGED_MS : CHANGED_MS;
    if (version !== then.version || time > then.time + lasts) {
      past.clear();
      this.pastOf = { version, state: this.latest, time };
    }
    for (const position of [at, at - 1]) {
      if (past.has(position)) continue;
      past.set(position, position < 1 ? null : await tenant.state(name, key, position, turn));
    }
    this.isRewritten ||= shown !== undefined && shown !== past.get(at);
    return { at, state: past.get(at) ?? null, before: past.get(at - 1) ?? null };
  }

  slide() {
    const [stop, stops] = [this.slider.valueAsNumber, this.stops];
    this.show(stop < stops.length ? stops.at(stop) : null);
  }

  /** @param {number | null} at */
  show(at) {
    const { tenant, name, signal } = this.visit;
    this.at = at;
    if (at === null) [this.isHeld, this.past] = [false, new Map()];
    this.drawSlider();
    this.inputs.redraw();
    this.revealChosen();
    clearTimeout(this.timer);
    this.state.element.classList.add("outdated");
    this.timer = setTimeout(async () => {
      if (signal.aborted) return;
      tenant.remember(projectionPath(name, "key"), { key: this.key, at });
      await this.state.refresh();
      if (this.at === at) this.state.element.classList.remove("outdated");
    }, SLIDING_MS);
  }

  /** Scrolls the list alone, since the page would take the slider from under the pointer. */
  revealChosen() {
    const item = this.inputs.element.querySelector(".chosen");
    const list = item?.parentElement;
    if (!item || !list) return;
    const [inner, outer] = [item.getBoundingClientRect(), list.getBoundingClientRect()];
    list.scrollTop += Math.min(inner.top - outer.top, Math.max(0, inner.bottom - outer.bottom));
  }

  /** Lengthens the slider when it is let go at its start. */
  reachBack() {
    const canGrow = !this.readsResults && this.history.next !== null;
    if (canGrow && this.slider.valueAsNumber === 0)
      whileBusy(this.slider, () => this.readEarlier());
  }

  async readEarlier() {
    this.isHeld = true;
    // This stops any read of the newest inputs, which would replace the earlier ones.
    await this.inputs.refresh();
    await this.history.readEarlier(this.visit.signal);
    await this.inputs.refresh();
  }

  drawSlider() {
    const { at, slider, stops } = this;
    const label = at === null ? "Live" : `As of position ${count(at)}`;
    slider.max = String(stops.length);
    slider.valueAsNumber = at === null ? stops.length : stops.stopOf(at);
    slider.ariaValueText = label;

    patch(
      this.controls,
      h("strong", at === null ? "pill running" : "pill", label),
      button("Back to live", () => this.show(null), { kind: "quiet", isDisabled: this.isLive }),
    );
  }

  /** @param {{at: number | null, state: JsonText | null, before: JsonText | null}} states */
  drawState({ at, state, before }) {
    if (state === null && before === null) {
      return empty(
        "key",
        "No state",
        at === null
          ? "This key has had no event yet, or the fold has removed it."
          : "The key had none at this position.",
      );
    }
    const note =
      at !== null &&
      (before === state
        ? "Nothing changed at this position."
        : `What position ${count(at)} changed is marked.`);
    return h(
      "div",
      "padded stack",
      at === null && state !== null ? jsonBlock(state) : diffBlock(before, state),
      note && h("p", "hint", note),
    );
  }

  /** @param {Input} input @param {number} index */
  drawInput({ arrival, event }, index) {
    const { tenant } = this.visit;
    if (this.readsResults) {
      const source = namedLink(event.stream, tenant.keyHref(event.type, event.stream));
      return h("li", "", h("div", "input", typeTag(event.type), source, jsonLine(event.data)));
    }
    const isChosen = arrival === this.at;
    const kind = isChosen ? "chosen" : this.at !== null && arrival > this.at ? "later" : null;
    const onclick = () => this.show(isChosen ? null : arrival);
    const place = `${arrival} ${index - this.history.inputs.findIndex((it) => it.arrival === arrival)}`;
    return h(
      "li",
      { class: kind, "data-key": place },
      h(
        "button",
        { class: "input", "aria-expanded": String(isChosen), onclick },
        typeTag(event.type),
        h("span", "spread muted", named(event.stream), h("time", "", moment(event.time))),
        !isChosen && jsonLine(event.data),
      ),
      isChosen && eventDetails(tenant, event),
    );
  }

  drawInputs() {
    const { inputs, next } = this.history;
    if (inputs.length === 0)
      return empty("events", "No inputs", "Nothing in the log has this key.");

    return [
      h(
        "ol",
        "inputs",
        inputs.map((input, index) => this.drawInput(input, index)),
      ),
      next !== null &&
        h(
          "footer",
          "pager",
          h("span", "muted", `${count(inputs.length)} shown`),
          button("Show more", () => this.readEarlier()),
        ),
    ];
  }
}

/** @param {Visit} visit @param {Wiring} wiring */
function content(visit, wiring) {
  const { tenant, name, signal } = visit;
  const page = new KeyPage(visit, wiring);
  const head = h("div", "sections");
  const home = tenant.href(projectionPath(name));
  tenant.pulse.watch(signal, () => {
    const phase = tenant.pulse.status(name)?.status;
    const isStopped = phase === "faulted" || phase === "paused";
    patch(
      head,
      pageHead(page.key, { trail: [namedLink(name, home)] }),
      isStopped &&
        notice(
          "warn",
          namedLink(name, home),
          ` is ${phase}, so this state may lack the latest events.`,
        ),
    );
  });
  const inputsTitle = page.readsResults ? "Results that make it now" : "Events that made it";
  return [
    head,
    h(
      "section",
      { class: "card padded timeline", "aria-label": "Timeline" },
      page.controls,
      page.slider,
    ),
    h(
      "div",
      "halves top",
      card("State", null, page.state.element),
      card(inputsTitle, !page.readsResults && "Last to arrive first", page.inputs.element),
    ),
  ];
}

/** @param {Visit} visit */
export const key = (visit) => onceKnown(visit, (wiring) => content(visit, wiring));
