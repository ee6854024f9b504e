// Requests to the server that the console came from.

import { parseAnswer } from "./json.js";

/** @import {Fault} from "./types.js" */
/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Params */

/**
 * @typedef {object} Options
 * @property {Params} [params]
 * @property {object} [json]
 * @property {Blob} [body] Its type is sent as the Content-Type.
 * @property {AbortSignal} [signal]
 */

/** A refusal by the server, or with status 0 no answer at all. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail @param {Fault} [fault] */
  constructor(status, detail, fault) {
    super(detail);
    this.status = status;
    this.fault = fault;
  }
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof Problem && error.status === status;

/** @template T @param {Promise<T>} answer @returns {Promise<T | null>} */
export const unlessMissing = (answer) =>
  answer.catch((error) => (hasStatus(error, 404) ? null : Promise.reject(error)));

/** Leaves out what is null or false. @param {Params} params */
export function queryString(params) {
  const pairs = Object.entries(params).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter((value) => value !== null && value !== undefined && value !== false)
      .map((value) => `${name}=${encodeURIComponent(String(value))}`),
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/**
 * @param {string | null} token @param {string} method @param {string} path @param {Options} options
 * @returns {Promise<any>}
 */
export async function request(token, method, path, { params = {}, json, body, signal } = {}) {
  const headers = new Headers(token === null ? {} : { authorization: `Bearer ${token}` });
  if (json) body = new Blob([JSON.stringify(json)], { type: "application/json" });
  let response, text;
  try {
    const options = { method, headers, body, signal };
    response = await fetch(path + queryString(params), { ...options, cache: "no-store" });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new Problem(0, "The server cannot be reached.");
  }
  if (response.ok) return text === "" ? null : parseAnswer(text);
  if (response.headers.get("content-type") !== "application/problem+json") {
    throw new Problem(response.status, `The answer was ${response.status} ${response.statusText}.`);
  }
  const { detail, fault } = JSON.parse(text);
  throw new Problem(response.status, detail, fault);
}
