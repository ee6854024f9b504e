// One tenant's part of the API, and the addresses of its pages.

import { queryString, unlessMissing } from "./api.js";
import { Pulse } from "./pulse.js";

/** @import {Options, Params} from "./api.js" */
/** @import {Session} from "./session.js" */
/** @import {Entry, JsonText, Scope} from "./types.js" */

/**
 * @typedef {object} Visit What a view is given.
 * @property {Tenant} tenant
 * @property {string} name The projection that the address names, if it does.
 * @property {URLSearchParams} params
 * @property {AbortSignal} signal Aborted when the user goes elsewhere.
 */

/** @param {string} tenant @param {string} path */
export const apiPath = (tenant, path) => `/v1/tenants/${encodeURIComponent(tenant)}/${path}`;

/** @param {string} tenant @param {string} page @param {Params} params */
export const pageHref = (tenant, page = "", params = {}) =>
  `#/${encodeURIComponent(tenant)}/${page}${queryString(params)}`;

/** The path of a projection, in the API and among the pages. @param {string[]} parts */
export const projectionPath = (...parts) =>
  `projections/${parts.map(encodeURIComponent).join("/")}`;

export class Tenant {
  /** @type {Pulse | undefined} */
  #pulse;
  #signal;

  /** @param {Session} session @param {string} name @param {AbortSignal} signal */
  constructor(session, name, signal) {
    this.session = session;
    this.name = name;
    this.#signal = signal;
  }

  /** It needs the scope `read`. */
  get pulse() {
    return (this.#pulse ??= new Pulse((path, signal) => this.get(path, {}, signal), this.#signal));
  }

  /** @param {Scope} scope */
  can(scope) {
    return this.session.can(scope);
  }

  /** @param {string} path @param {Params} params @param {AbortSignal} [signal] */
  get(path, params, signal) {
    return this.session.request("GET", apiPath(this.name, path), { params, signal });
  }

  /**
   * Returns once the status shows the change.
   * @param {string} method @param {string} path @param {Options} [options]
   */
  async change(method, path, options) {
    try {
      return await this.session.request(method, apiPath(this.name, path), options);
    } finally {
      await this.#pulse?.refresh();
    }
  }

  /**
   * A key's state, or null if it has none.
   * @param {string} name @param {string} key
   * @param {number | null} at A position, or null for whatever has been folded.
   * @param {AbortSignal} signal
   * @returns {Promise<JsonText | null>}
   */
  async state(name, key, at, signal) {
    const params = { at, stale: at === null };
    // A browser would take these for steps in the path, however they were encoded.
    if (["", ".", ".."].includes(key)) {
      const first = { ...params, prefix: key, limit: 1 };
      /** @type {{results: Entry[]}} */
      const { results } = await this.get(projectionPath(name, "results"), first, signal);
      return results.find((it) => it.key === key)?.state ?? null;
    }
    const found = this.get(projectionPath(name, "results", key), params, signal);
    return (await unlessMissing(found))?.state ?? null;
  }

  /** @param {string} page @param {Params} params */
  href(page = "", params = {}) {
    return pageHref(this.name, page, params);
  }

  /** @param {string} name @param {string} key */
  keyHref(name, key) {
    return this.href(projectionPath(name, "key"), { key });
  }

  /** Puts a view's settings in the address. @param {string} page @param {Params} params */
  remember(page, params) {
    history.replaceState(null, "", this.href(page, params));
  }
}
