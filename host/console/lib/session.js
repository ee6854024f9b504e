// Who is signed in. A link's session is shared by all tabs; a pasted token, which may never
// expire, stays in its own tab.

import { hasStatus, request } from "./api.js";

/** @import {Options} from "./api.js" */
/** @import {Identity, Scope} from "./types.js" */

const STORED = "foldhost.token";

export class Session {
  #token;
  #ending = new AbortController();

  /** @param {string} token @param {Identity} identity */
  constructor(token, identity) {
    this.#token = token;
    this.identity = identity;
    /** Aborted when the session ends. The reason is text for the sign-in page. */
    this.signal = this.#ending.signal;
  }

  /** @param {string} token */
  static async #open(token) {
    return new Session(token, await request(token, "GET", "/v1/whoami"));
  }

  /** The session from before a reload, if it still holds. */
  static async resume() {
    for (const storage of [sessionStorage, localStorage]) {
      const token = storage.getItem(STORED);
      try {
        if (token !== null) return await Session.#open(token);
      } catch (error) {
        if (!hasStatus(error, 401)) throw error;
        storage.removeItem(STORED);
      }
    }
    return null;
  }

  /** @param {string} code From a sign-in link. */
  static async fromCode(code) {
    const { token } = await request(null, "POST", "/v1/sessions", { json: { code } });
    sessionStorage.removeItem(STORED);
    localStorage.setItem(STORED, token);
    return Session.#open(token);
  }

  /** @param {string} token */
  static async fromToken(token) {
    if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token.");
    const session = await Session.#open(token);
    sessionStorage.setItem(STORED, token);
    return session;
  }

  /** @param {Scope} scope */
  can(scope) {
    return this.identity.scopes.some((held) => held === scope || held === "admin");
  }

  /** @param {string} method @param {string} path @param {Options} [options] */
  async request(method, path, options) {
    try {
      return await request(this.#token, method, path, options);
    } catch (error) {
      if (hasStatus(error, 401)) this.#end("Your session has ended. Sign in again.");
      throw error;
    }
  }

  async signOut() {
    try {
      if (localStorage.getItem(STORED) === this.#token)
        await this.request("DELETE", "/v1/sessions");
    } finally {
      // Drafts of scripts go too.
      sessionStorage.clear();
      this.#end("");
    }
  }

  /** @param {string} reason */
  #end(reason) {
    for (const storage of [sessionStorage, localStorage]) {
      if (storage.getItem(STORED) === this.#token) storage.removeItem(STORED);
    }
    this.#ending.abort(reason);
  }
}
