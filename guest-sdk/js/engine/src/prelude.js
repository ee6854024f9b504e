// The globals that scripts get, and the checks of what they give back.
// The engine calls this with its natives, and what that returns with the script's projection.

/**
 * @typedef {object} Natives
 * @property {(stream: string) => void} link
 * @property {(stream: string, type: string, data: string, metadata?: string) => void} emit
 * @property {(line: string) => void} print
 * @property {() => number} random
 * @property {() => string} key
 */

(function (/** @type {Natives} */ natives) {
  "use strict";

  const DEEPEST = 900;
  const FIELDS = ["from", "key", "order", "outputs", "shows", "index", "search", "init", "fold"];
  const { stringify } = JSON;

  /** @param {unknown} value */
  function kindOf(value) {
    if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
    if (typeof value !== "object" || value === null) return String(value);
    const name = Object.getPrototypeOf(value)?.constructor?.name;
    if (!name) return "an object without a prototype";
    return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
  }

  /**
   * JSON that reads back as the same value, or an error that names the field for which none would.
   * @param {unknown} whole
   * @param {string} name
   */
  function exactJson(whole, name) {
    /** @type {(string | number)[]} */
    const path = [];
    const parents = new Set();

    /** @param {string} problem */
    function refuse(problem) {
      const steps = path.slice(0, 20).map((step) => {
        return /^[a-z_$][\w$]*$/i.test(String(step)) ? `.${step}` : `[${stringify(step)}]`;
      });
      return new TypeError(`${name}${steps.join("")} ${problem}`);
    }

    /** @type {(value: any) => string} */
    function write(value) {
      if (value === null || typeof value === "string" || typeof value === "boolean") {
        return stringify(value);
      }
      if (typeof value === "bigint") return String(value);
      if (Number.isFinite(value)) {
        // As digits, a large number would come back as a BigInt.
        if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential();
        return Object.is(value, -0) ? "-0.0" : String(value);
      }
      const prototype = typeof value === "object" && Object.getPrototypeOf(value);
      if (prototype !== Object.prototype && prototype !== Array.prototype) {
        throw refuse(`is ${kindOf(value)}, which JSON cannot hold`);
      }
      if (parents.has(value)) throw refuse("contains itself, which JSON cannot hold");
      if (parents.size > DEEPEST) throw refuse(`nests more than ${DEEPEST} levels deep`);
      parents.add(value);
      const isArray = Array.isArray(value);
      const parts = [];
      for (const step of isArray ? value.keys() : Object.keys(value)) {
        const part = value[step];
        path.push(step);
        if (isArray) parts.push(write(part));
        else if (part !== undefined) parts.push(`${stringify(step)}:${write(part)}`);
        path.pop();
      }
      parents.delete(value);
      return isArray ? `[${parts}]` : `{${parts}}`;
    }

    return write(whole);
  }

  /** @param {unknown} value */
  function shown(value) {
    if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
    try {
      return stringify(value, (_, part) => {
        if (part instanceof Map || part instanceof Set) return [...part];
        return typeof part === "bigint" ? `${part}n` : part;
      });
    } catch {
      return kindOf(value);
    }
  }

  /** @type {(value: unknown, what: string) => string} */
  function text(value, what) {
    if (typeof value === "string" && value.isWellFormed()) return value;
    const kind = typeof value === "string" ? "half of a surrogate pair" : kindOf(value);
    throw new TypeError(`${what} must be text, and is ${kind}`);
  }

  /** @param {unknown} given */
  function toKeys(given) {
    if (given === undefined) throw new TypeError("the key is undefined; return null for no key");
    return (given === null ? [] : [given].flat()).map((key) => {
      return typeof key === "bigint" || Number.isFinite(key) ? String(key) : text(key, "a key");
    });
  }

  /**
   * JSON gives a small BigInt back as a number. Where the first state has a BigInt, this makes it one again.
   * @type {(state: any, first: any) => any}
   */
  function withBigInts(state, first) {
    if (typeof first === "bigint") return Number.isSafeInteger(state) ? BigInt(state) : state;
    if (typeof first === "object" && typeof state === "object" && first && state) {
      for (const name of Object.keys(first)) {
        if (Object.hasOwn(state, name)) state[name] = withBigInts(state[name], first[name]);
      }
    }
    return state;
  }

  /** @type {(value: any, depth?: number) => boolean} */
  function hasBigInt(value, depth = 0) {
    if (typeof value !== "object" || value === null) return typeof value === "bigint";
    return depth < 20 && Object.values(value).some((part) => hasBigInt(part, depth + 1));
  }

  /**
   * Has the fields that `init` starts as BigInts be that for every event. Other folds pay nothing for it.
   * @param {any} projection
   */
  function foldKeepingBigInts(projection) {
    let firstState = () => projection.init(natives.key());
    try {
      const first = projection.init?.("");
      if (!hasBigInt(first)) return projection.fold;
      firstState = () => first;
    } catch {
      // It needs a real key.
    }
    /** @type {(state: unknown, event: unknown, out: unknown) => unknown} */
    return (state, event, out) => {
      const revived = withBigInts(state, firstState());
      const next = projection.fold(revived, event, out);
      return next === undefined ? revived : next;
    };
  }

  /** @param {any} projection */
  function check(projection) {
    if (typeof projection?.fold !== "function") {
      throw new TypeError("the script needs `export default { fold(state, event) { ... } }`");
    }
    for (const name of Object.keys(projection)) {
      if (FIELDS.includes(name)) continue;
      throw new TypeError(`a projection has no field \`${name}\`; there are ${FIELDS.join(", ")}`);
    }
    const { key = "stream", init = Object } = projection;
    if (typeof key !== "function" && key !== "stream" && key !== "single") {
      throw new TypeError('`key` must be "stream", "single" or a function of the event');
    }
    if (typeof init !== "function") throw new TypeError("`init` must be a function of the key");
  }

  /**
   * Reads need not wait for a fold that has no parameter for `out`.
   * @param {any} projection
   */
  function hasOutputs({ from, order, fold }) {
    if (order === "time" || from?.results?.length > 0 || fold.length === 2) return false;
    return fold.length > 2 ? true : undefined;
  }

  const log = (/** @type {unknown[]} */ ...values) => natives.print(values.map(shown).join(" "));
  Object.assign(globalThis, { console: { log, info: log, warn: log, error: log, debug: log } });
  Math.random = natives.random;
  // What these show depends on what else the instance has folded.
  for (const name of ["WeakRef", "FinalizationRegistry"]) Reflect.deleteProperty(globalThis, name);

  /** @type {(projection: any, isKurrent: boolean) => object} */
  return function define(projection, isKurrent) {
    if (!isKurrent) check(projection);
    const { from, key, order, shows, index, search, init = () => ({}) } = projection;
    const { outputs = hasOutputs(projection), stringify: toJson = exactJson } = projection;
    const keying = typeof key === "function" ? "computed" : key;
    const definition = { from, key: keying, order, outputs, shows, index, search };
    /** @type {(value: unknown, name: string) => string} */
    const json = (value, name) => (isKurrent ? toJson(value) : toJson(value, name));
    return {
      definition: exactJson(definition, "the projection"),
      this: projection,
      key,
      init,
      fold: foldKeepingBigInts(projection),
      toKeys,
      stringify: (/** @type {unknown} */ state) => json(state, "state"),
      out: Object.freeze({
        get key() {
          return natives.key();
        },
        link: (/** @type {unknown} */ stream) => natives.link(text(stream, "a link's stream")),
        /** @type {(stream: unknown, type: unknown, data: unknown, metadata: unknown) => void} */
        emit(stream, type, data = {}, metadata = null) {
          natives.emit(
            text(stream, "an emitted event's stream"),
            text(type, "an emitted event's type"),
            json(data, "the emitted data"),
            metadata === null ? undefined : json(metadata, "the emitted metadata"),
          );
        },
      }),
    };
  };
});
