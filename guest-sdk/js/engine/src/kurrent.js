// Runs a KurrentDB projection script, as its engine version 1 would: see docs/kurrentdb.md.
// This defines the script's globals. Its value, `finish`, is called once the script has run.
/* global SOURCE, console */

/**
 * @typedef {object} RawEvent
 * @property {number} position
 * @property {string} stream
 * @property {number} revision
 * @property {string} type
 * @property {string} time
 * @property {string} data JSON text.
 * @property {string} [id]
 * @property {string} [metadata] JSON text.
 * @property {{stream: string, revision: number}} [link]
 *
 * @typedef {object} Out
 * @property {string} key
 * @property {(stream: string) => void} link
 * @property {(stream: string, type: string, data: unknown, metadata?: unknown) => void} emit
 *
 * @typedef {(state: any, event: RawEvent, out: Out) => unknown} Fold
 * @typedef {(state?: any, event?: object) => unknown} Handler
 */

(function () {
  "use strict";

  // @ts-ignore: the engine defines it.
  const source = String(SOURCE);
  /** Stands for no state, so that `$init` runs inside a fold, where it may emit. */
  const NO_STATE = "\0no state";

  // What the script declares.
  let hasSource = false;
  /** @type {Record<"streams" | "categories" | "types", string[]>} */
  const from = { streams: [], categories: [], types: [] };
  /** @type {Map<string, Handler>} */
  const handlers = new Map();
  /** @type {{$init?: Handler, $created?: Handler, $any?: Handler}} */
  const special = {};
  let anyIsLast = false;
  let byStream = false;
  /** @type {((event: object) => unknown) | undefined} */
  let partitioner;
  /** @type {Handler[]} */
  const transforms = [];
  /** @type {{wanted: boolean, stream?: string, pattern?: string}} */
  const results = { wanted: false };

  // The fold in progress.
  /** @type {Out | undefined} */
  let currentOut;
  /** @type {RawEvent} */
  let currentEvent;
  let warnedOfOwnOutput = false;

  /** @type {(what: string, why: string) => never} */
  const refuse = (what, why) => {
    throw new Error(`${what} is not supported: ${why}`);
  };

  const SHARED_STATE =
    "a state that all keys share would depend on the order in which keys are folded. " +
    "Deploy the shared part as a projection of its own";
  const REFUSED_CALLS = {
    linkStreamTo: "a link leads to one event, not to a stream. Use linkTo, or emit the name",
    copyTo: "it does nothing in KurrentDB. Use emit(stream, event.eventType, event.body)",
    fromStreamsMatching: "use fromAll, and test event.streamId in partitionBy or the handlers",
  };

  /** @param {string} stream */
  function categoryOf(stream) {
    const dash = stream.indexOf("-");
    return dash < 0 ? stream : stream.slice(0, dash);
  }

  /** What a handler is given. It owns the fields that it owns in KurrentDB, in their order. */
  class ScriptEvent {
    /**
     * @param {RawEvent} event
     * @param {string} partition
     */
    constructor(event, partition) {
      const { time, stream } = event;
      this.partition = partition;
      this.created =
        time.length === 20
          ? time.slice(0, 19) + ".0000000Z"
          : (time.slice(0, -1) + "000000").slice(0, 27) + "Z";
      this.bodyRaw = event.data;
      this.metadataRaw = event.metadata ?? null;
      this.streamId = stream;
      // Scripts count on every event having an id of its own.
      this.eventId = event.id ?? "00000000-0000-0000-0000-" + `${event.position}`.padStart(12, "0");
      this.eventType = event.type;
      this.isJson = true;
      /** @type {string | null} */
      this.linkMetadataRaw = null;
      this.category = categoryOf(stream);
      this.sequenceNumber = event.revision;
    }
  }

  const field = { value: undefined, writable: true, enumerable: true, configurable: true };

  /**
   * Gives events a field that is parsed when it is first read, and is their own from then on.
   * @param {"bodyRaw" | "metadataRaw" | "linkMetadataRaw"} raw
   * @param {string} name
   * @param {string} [alias]
   */
  function parseLazily(raw, name, alias) {
    /** @type {(this: ScriptEvent, value: any) => unknown} */
    const set = function (value) {
      field.value = value;
      Object.defineProperty(this, name, field);
      if (alias) Object.defineProperty(this, alias, field);
      field.value = undefined; // The engine would copy a body that is still held here.
      return value;
    };
    /** @type {(this: ScriptEvent) => unknown} */
    const get = function () {
      return set.call(this, JSON.parse(this[raw] ?? "null"));
    };
    Object.defineProperty(ScriptEvent.prototype, name, { get, set });
    if (alias) Object.defineProperty(ScriptEvent.prototype, alias, { get, set });
  }
  parseLazily("bodyRaw", "body", "data");
  parseLazily("metadataRaw", "metadata");
  parseLazily("linkMetadataRaw", "linkMetadata");

  /**
   * A copy of a value as KurrentDB would store it: own properties only, and no `toJSON`.
   * @param {any} value
   * @param {string | number} name Of the field that holds it, for a fault.
   * @param {object[]} parents
   * @returns {any}
   */
  function stored(value, name, parents = []) {
    switch (typeof value) {
      case "string":
      case "boolean":
        return value;
      case "number":
        return Number.isFinite(value) ? value + 0 : null; // The sum turns -0 into 0.
      case "undefined":
        return null;
      case "bigint":
        return String(value);
      case "object":
        break;
      default:
        throw new Error(`\`${name}\` is a ${typeof value}, which JSON cannot hold`);
    }
    if (value === null) return null;
    if (parents.includes(value)) throw new Error(`\`${name}\` holds itself, which JSON cannot`);
    // KurrentDB saves these as `{}`, and goes on with the real ones for as long as it stays in one partition.
    const lost = [Date, Map, Set].find((kind) => value instanceof kind);
    if (lost) throw new Error(`\`${name}\` is a ${lost.name}, which JSON cannot hold`);
    if (value instanceof ScriptEvent) {
      for (const lazy of ["body", "metadata", "linkMetadata"]) Reflect.get(value, lazy);
    }
    parents.push(value);
    /** @type {any} */
    let copy;
    if (Array.isArray(value)) {
      copy = [];
      for (let i = 0; i < value.length; i++) copy.push(stored(value[i], name, parents));
    } else {
      copy = {};
      for (const key of Object.getOwnPropertyNames(value)) {
        if (value[key] === undefined) continue;
        const item = stored(value[key], key, parents);
        if (key === "__proto__") Object.defineProperty(copy, key, { ...field, value: item });
        else copy[key] = item;
      }
    }
    parents.pop();
    return copy;
  }

  /** @param {unknown} state */
  const stringify = (state) => JSON.stringify(stored(state, "state"));

  /** @type {(value: unknown, what: string) => string} */
  const nonEmpty = (value, what) => {
    if (typeof value === "string" && value !== "") return value;
    throw new Error(`${what} must be a string that is not empty, and is ${stringify(value)}`);
  };

  /** @type {(value: unknown, what: string) => any} */
  const storedObject = (value, what) => {
    if (typeof value === "object" && value !== null) return stored(value, what);
    throw new Error(`${what} must be an object, and is ${stringify(value)}`);
  };

  /** @type {(value: unknown, what: string) => Handler} */
  const callable = (value, what) => {
    if (typeof value !== "function") throw new Error(`${what} must be given a function`);
    return /** @type {Handler} */ (value);
  };

  // Sources.

  /** @param {string} name */
  function addSource(name) {
    if (name.startsWith("$ce-")) {
      const category = nonEmpty(name.slice(4), "a category");
      if (category.includes("-")) {
        refuse(`category ${category}`, "a category ends at the first `-`. Test event.streamId");
      }
      from.categories.push(category);
    } else if (name.startsWith("$et-")) {
      from.types.push(nonEmpty(name.slice(4), "an event type"));
    } else if (name.startsWith("$projections-")) {
      refuse(`stream ${name}`, "read a projection's results with `from.results`, in a module");
    } else if (name.startsWith("$")) {
      refuse(`stream ${name}`, "the only system streams are $ce-… and $et-…. Use fromAll");
    } else {
      from.streams.push(name);
    }
  }

  /** @param {string} stream */
  const inNamedCategory = (stream) =>
    stream.includes("-") && from.categories.includes(categoryOf(stream));

  /**
   * @param {string} call
   * @param {unknown[] | null} names Null for every event.
   */
  function select(call, names, prefix = "") {
    if (hasSource) refuse(`a second source, ${call},`, "name them all in one fromStreams");
    hasSource = true;
    if (names) {
      const all = names.flat().map((name) => prefix + nonEmpty(name, `a name given to ${call}`));
      if (all.length === 0) throw new Error(`${call} must be given a name`);
      all.forEach(addSource);
      const twice = all.find((name, i) => all.indexOf(name) < i || inNamedCategory(name));
      if (twice) refuse(`reading ${twice} twice`, "an event is folded once. Name it once");
      if (from.types.length > 0 && from.types.length < all.length) {
        refuse(
          "mixing $et-… with other streams",
          "types narrow a source and cannot add to it. Use fromAll, and test in the handlers",
        );
      }
    }
    return chain;
  }

  /** @type {(name: string, handler: unknown) => void} */
  const addHandler = (name, handler) => {
    if (name === "$initShared") refuse(name, SHARED_STATE);
    if (name === "$deleted") {
      refuse(name, "results are repaired as if deleted events had never been. Remove the handler");
    }
    if (name === "$init" || name === "$created" || name === "$any") {
      special[name] = callable(handler, name);
      anyIsLast ||= name === "$any";
    } else if (name.startsWith("$")) {
      refuse(`a handler for ${name}`, "there are no system events. Remove the handler");
    } else {
      if (handlers.has(name)) throw new Error(`${name} has two handlers`);
      handlers.set(name, callable(handler, name));
      // KurrentDB never calls a `$any` that has a named handler after it.
      anyIsLast = false;
    }
  };

  const chain = {
    foreachStream() {
      byStream = true;
      return chain;
    },
    /** @param {unknown} partitionOf */
    partitionBy(partitionOf) {
      partitioner = callable(partitionOf, "partitionBy");
      return chain;
    },
    /** @param {object} given */
    when(given) {
      for (const [name, handler] of Object.entries(given)) addHandler(name, handler);
      return chain;
    },
    whenAny: () => refuse("whenAny", "KurrentDB has dropped it too. Use when({ $any: … })"),
    /** @param {unknown} transform */
    transformBy(transform) {
      transforms.push(callable(transform, "transformBy"));
      return chain.outputState();
    },
    /** @param {unknown} filter */
    filterBy(filter) {
      const passes = callable(filter, "filterBy");
      transforms.push((state) => (passes(state) === true ? state : null));
      return chain.outputState();
    },
    outputState() {
      results.wanted = true;
      return chain;
    },
    /**
     * @param {unknown} stream
     * @param {unknown} [pattern]
     */
    outputTo(stream, pattern) {
      results.stream = nonEmpty(stream, "the stream of outputTo");
      if (pattern !== undefined) results.pattern = nonEmpty(pattern, "the pattern of outputTo");
      return chain;
    },
  };

  /** @param {object} given */
  function options(given) {
    for (const [name, value] of Object.entries(given)) {
      if (name === "resultStreamName") {
        if (value) results.stream = nonEmpty(value, name);
      } else if (name === "biState") {
        if (value) refuse(name, SHARED_STATE);
      } else if (name === "$includeLinks") {
        if (value) refuse(name, "links are folded as their targets. Name their streams instead");
      } else if (!["reorderEvents", "processingLag", "trackEmittedStreams"].includes(name)) {
        refuse(`option ${name}`, "KurrentDB does not know it either. Remove it");
      }
    }
  }

  // Outputs.

  /** @param {string} call */
  const outFor = (call) =>
    currentOut ?? refuse(`${call} outside a handler`, "only a fold has outputs. Move it into one");

  /**
   * KurrentDB gives a projection its own outputs back, and foldhost does not.
   * @param {string} stream
   * @param {string} type
   * @param {boolean} isLink
   */
  function checkNotReadBack(stream, type, isLink) {
    const isRead =
      from.streams.length + from.categories.length > 0
        ? from.streams.includes(stream) || inNamedCategory(stream)
        : !isLink && (from.types.length === 0 || from.types.includes(type));
    if (!isRead) return;
    if (handlers.has(type)) {
      refuse(
        `handling its own output, ${type} in ${stream},`,
        "a projection never reads its own outputs. Handle them in a second projection",
      );
    }
    // Most `$any` handlers would pass over it, so this is no fault.
    if (anyIsLast && !warnedOfOwnOutput) {
      warnedOfOwnOutput = true;
      console.log(`Unlike in KurrentDB, $any is not given this projection's own ${type} events.`);
    }
  }

  /** @type {(stream: unknown, type: unknown, body: unknown, metadata?: unknown) => void} */
  const emit = (stream, type, body, metadata) => {
    const out = outFor("emit");
    const to = nonEmpty(stream, "the stream of emit");
    const name = nonEmpty(type, "the type of emit");
    const data = storedObject(body, "the body of emit");
    checkNotReadBack(to, name, false);
    if (metadata === undefined) out.emit(to, name, data);
    else out.emit(to, name, data, storedObject(metadata, "the metadata of emit"));
  };

  /** @type {(stream: unknown, event?: ScriptEvent, metadata?: object) => void} */
  const linkTo = (stream, event, metadata) => {
    const out = outFor("linkTo");
    const to = nonEmpty(stream, "the stream of linkTo");
    if (event?.streamId !== currentEvent.stream || event.sequenceNumber !== currentEvent.revision) {
      refuse("linkTo of another event", "only the event being handled can be linked. Use emit");
    }
    if (metadata && Object.keys(metadata).length > 0) {
      refuse("linkTo with metadata", "links have none. Leave it out, or use emit");
    }
    checkNotReadBack(to, currentEvent.type, true);
    out.link(to);
  };

  /** @param {unknown[]} values */
  function log(...values) {
    /** @param {unknown} value */
    const show = (value) => (value instanceof ScriptEvent ? stringify(value) : value);
    console.log(...values.map(show));
  }

  // Folding.

  /**
   * A copy of plain objects and arrays, so that a constant from `$init` is not shared by keys.
   * @param {unknown} value
   * @returns {unknown}
   */
  function unshared(value) {
    if (Array.isArray(value)) return value.map(unshared);
    if (!value || Object.getPrototypeOf(value) !== Object.prototype) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unshared(item)]));
  }

  /** @param {string} text */
  function parsedIfJson(text) {
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  }

  /** @returns {Fold} The script's handlers as one function, which returns null for no state. */
  function handlerFold() {
    const { $init = () => ({}), $created } = special;
    /** @type {Handler | undefined} */
    const keepBody =
      handlers.size === 0 ? (_, event) => Reflect.get(event ?? {}, "body") : undefined;
    const fallback = special.$any ?? keepBody;
    const isPartitioned = byStream || partitioner !== undefined;

    return (state, raw, out) => {
      const event = new ScriptEvent(raw, isPartitioned ? out.key : "");
      if (state === NO_STATE) {
        state = unshared($init());
        $created?.(state, event);
      }
      const returned = (handlers.get(raw.type) ?? fallback)?.(state, event);
      if (returned !== undefined) state = returned;
      if (state === null && $created) {
        refuse(
          "a null state beside $created",
          "null removes the key, so $created would run again. Return a fresh state, or nothing",
        );
      }
      return state ?? null;
    };
  }

  /** @returns {Fold} */
  function stateFold() {
    const handle = handlerFold();
    const parsesText = handlers.size > 0 || special.$any !== undefined;
    /** @param {unknown} state */
    const settled = (state) =>
      typeof state === "string" && parsesText ? parsedIfJson(state) : state;
    if (transforms.length === 0) return (state, event, out) => settled(handle(state, event, out));

    return (kept, event, out) => {
      let result = handle(kept === NO_STATE ? kept : (kept.state ?? NO_STATE), event, out);
      // The copy is taken first, since a transform may change what it is given.
      const state = stored(settled(result), "state");
      for (const transform of transforms) {
        result = transform(result) ?? null;
        if (result === null) break;
      }
      if (state === null && result === null) return null;
      return { state, result: stored(result, "result") };
    };
  }

  /**
   * Emits each change of a result to the streams that the script names for it.
   * @param {Fold} fold
   * @param {string[]} streams In which `{0}` stands for the key.
   * @returns {Fold}
   */
  function withResultEvents(fold, streams) {
    /** @param {any} state */
    const resultText = (state) =>
      stringify(state === NO_STATE ? null : transforms.length > 0 ? state?.result : state);
    return (state, event, out) => {
      const before = resultText(state);
      const next = fold(state, event, out);
      const after = resultText(next);
      if (after === before) return next;
      const type = after === "null" ? "ResultRemoved" : "Result";
      for (const pattern of streams) {
        const stream = pattern.split("{0}").join(out.key);
        checkNotReadBack(stream, type, false);
        out.emit(stream, type, JSON.parse(after));
      }
      return next;
    };
  }

  /** @returns {"single" | "stream" | ((event: RawEvent) => string | null)} */
  function keying() {
    const partitionOf = partitioner;
    if (partitionOf) {
      return (event) => {
        if (!isSelected(event)) return null;
        currentOut = undefined;
        const key = partitionOf(new ScriptEvent(event, ""));
        return typeof key === "string" ? key : typeof key === "number" ? String(key) : null;
      };
    }
    return byStream ? "stream" : "single";
  }

  /**
   * To KurrentDB, a stream with no `-` is in no category.
   * @param {RawEvent} event
   */
  function isSelected(event) {
    if (from.categories.length === 0) return true;
    const { stream } = event.link ?? event;
    return stream.includes("-") || from.streams.includes(stream);
  }

  function typesToRead() {
    if (anyIsLast || handlers.size === 0) return from.types;
    if (from.types.length === 0) return [...handlers.keys()];
    const handled = from.types.filter((type) => handlers.has(type));
    if (handled.length > 0) return handled;
    throw new Error(`the script reads ${from.types.join(", ")}, and has no handler for that`);
  }

  /** Refuses these at deploy, though it may be long before an event leads to one. */
  function checkForRefusedCalls() {
    const textOrComment = /(["'])(?:\\.|(?!\1).)*\1|\/\/.*|\/\*[^]*?\*\//g;
    if (!Object.keys(REFUSED_CALLS).some((name) => source.includes(name))) return;
    const code = source.replace(textOrComment, " ");
    for (const [name, why] of Object.entries(REFUSED_CALLS)) {
      const isCalled = new RegExp(`(?<![.\\w$])${name}\\s*\\(`).test(code);
      const isOwn = new RegExp(`\\b(?:function|var|let|const)\\s+${name}\\b`).test(code);
      if (isCalled && !isOwn) refuse(name, why);
    }
  }

  function finish() {
    if (!hasSource) {
      throw new Error(
        "this is no projection: a foldhost script has `export default`, and a KurrentDB " +
          "script calls fromAll, fromStream, fromStreams or fromCategory",
      );
    }
    checkForRefusedCalls();
    const resultStreams = [results.stream, byStream || partitioner ? results.pattern : undefined]
      .flatMap((name) => (results.wanted && name ? [name] : []))
      .filter((name) => !name.startsWith("$"));
    const step =
      resultStreams.length > 0 ? withResultEvents(stateFold(), resultStreams) : stateFold();
    const sources = Object.entries({ ...from, types: typesToRead() });

    return {
      from: Object.fromEntries(sources.filter(([, names]) => names.length > 0)),
      key: keying(),
      // The later words could reach `emit` without spelling it.
      outputs:
        resultStreams.length > 0 ||
        /\b(?:emit|linkTo|eval|Function|constructor|globalThis|this)\b|\\u/.test(source),
      ...(transforms.length > 0 && { shows: "result" }),
      init: () => NO_STATE,
      /** @type {Fold} */
      fold(state, event, out) {
        if (!isSelected(event)) return state === NO_STATE ? null : state;
        currentOut = out;
        currentEvent = event;
        return step(state, event, out);
      },
      stringify,
    };
  }

  /** @typedef {(...names: unknown[]) => typeof chain} Selector */
  /** @type {Record<string, Selector>} */
  const selectors = {
    fromAll: () => select("fromAll", null),
    fromStream: (name) => select("fromStream", [name]),
    fromStreams: (...names) => select("fromStreams", names),
    fromCategory: (...names) => select("fromCategory", names, "$ce-"),
    fromCategories: (...names) => select("fromCategories", names, "$ce-"),
  };
  Object.assign(globalThis, selectors, { options, emit, linkTo, log, on_event: addHandler });
  Reflect.set(globalThis, "on_any", addHandler.bind(null, "$any"));
  for (const [name, why] of Object.entries(REFUSED_CALLS)) {
    Reflect.set(globalThis, name, () => refuse(name, why));
  }
  return finish;
})();
