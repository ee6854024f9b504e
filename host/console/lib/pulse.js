// A tenant's status from second to second, which all views share.

import { poll } from "./poll.js";

/** @import {Status, Wiring} from "./types.js" */

/**
 * @typedef {object} Sample
 * @property {number} time In milliseconds.
 * @property {number} head The log's last position.
 * @property {number | null} rate Events a second since the sample before.
 * @property {Map<string, number>} lags By projection.
 */

export const HISTORY_MS = 120_000;
/** Outputs appear in the flow as they are first written, with no new version to tell of it. */
const FLOW_MS = 10_000;

export class Pulse extends EventTarget {
  /** @type {Status[]} */
  statuses = [];
  /** @type {Wiring[]} */
  flow = [];
  /** @type {Sample[]} */
  samples = [];
  head = 0;
  /** Why the last look failed. @type {unknown} */
  error = null;
  isLoaded = false;
  #flowRead = { versions: "", time: -Infinity };

  /**
   * @param {(path: string, signal: AbortSignal) => Promise<any>} get
   * @param {AbortSignal} signal
   */
  constructor(get, signal) {
    super();
    this.refresh = poll(signal, async (turn) => {
      try {
        await this.#look((path) => get(path, turn));
        this.error = null;
      } catch (error) {
        if (turn.aborted) return;
        this.error = error;
      }
      this.dispatchEvent(new Event("beat"));
    });
  }

  /** @param {(path: string) => Promise<any>} get */
  async #look(get) {
    /** @type {[{projections: Status[]}, {position: number}]} */
    const [{ projections }, { position }] = await Promise.all([get("projections"), get("info")]);
    const time = Date.now();
    const versions = projections.map((it) => `${it.name} ${it.version} ${it.keys > 0}`).join();
    if (versions !== this.#flowRead.versions || time - this.#flowRead.time > FLOW_MS) {
      this.flow = (await get("flow")).projections;
      this.#flowRead = { versions, time };
    }
    [this.statuses, this.head, this.isLoaded] = [projections, position, true];

    const last = this.samples.at(-1);
    // A rate over a moment would be a spike.
    if (last && time - last.time < 500) return;
    const rate = last ? (Math.max(0, position - last.head) * 1000) / (time - last.time) : null;
    const lags = new Map(projections.map(({ name, lag }) => [name, lag]));
    this.samples = this.samples.filter((sample) => sample.time >= time - HISTORY_MS);
    this.samples.push({ time, head: position, rate, lags });
  }

  /** Calls `draw` now and after each look. @param {AbortSignal} signal @param {() => void} draw */
  watch(signal, draw) {
    this.addEventListener("beat", draw, { signal });
    draw();
  }

  /** @param {string} name */
  status(name) {
    return this.statuses.find((it) => it.name === name);
  }

  /** @param {string} name */
  wiring(name) {
    return this.flow.find((it) => it.name === name);
  }
}
