// The inputs that made a key, as far back as they have been read.

import { projectionPath } from "./tenant.js";

/** @import {Tenant} from "./tenant.js" */
/** @import {Input} from "./types.js" */

const PAGE = 50;

export class History {
  /** Newest first. @type {Input[]} */
  inputs = [];
  /** What to ask for as `before`, if there are earlier inputs. @type {number | null} */
  next = null;
  #read;

  /** @param {Tenant} tenant @param {string} name @param {string} key */
  constructor(tenant, name, key) {
    /**
     * @param {number | null} before @param {AbortSignal} signal
     * @returns {Promise<{inputs: Input[], next: number | null}>}
     */
    this.#read = async (before, signal) => {
      const page = await tenant.get(
        projectionPath(name, "inputs"),
        { key, before, limit: PAGE },
        signal,
      );
      // A page can be empty though more follow.
      return page.inputs.length === 0 && page.next !== null ? this.#read(page.next, signal) : page;
    };
  }

  /** Starts again from the newest inputs. @param {AbortSignal} signal */
  async readNewest(signal) {
    ({ inputs: this.inputs, next: this.next } = await this.#read(null, signal));
  }

  /** @param {AbortSignal} signal */
  async readEarlier(signal) {
    const known = this.inputs;
    const { inputs, next } = await this.#read(this.next, signal);
    [this.inputs, this.next] = [[...known, ...inputs], next];
  }

  /** The positions at which the key got inputs, oldest first. */
  get arrivals() {
    return [...new Set(this.inputs.map(({ arrival }) => arrival))].reverse();
  }
}
