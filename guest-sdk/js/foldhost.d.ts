// The types of a foldhost projection in JavaScript or TypeScript. Import them with `import type`.

/** An integer in JSON. It is a BigInt only if it is too large for a double. */
export type Integer = number | bigint;

/** For each type of event, its data. */
export type Events = Record<string, any>;

/** One input. Checking its `type` narrows its `data`. */
export type Event<E = Events> = {
  [Type in keyof E & string]: {
    /** Place in the log, from 1. */
    position: number;
    stream: string;
    /** Place in the stream, from 0. */
    revision: number;
    type: Type;
    /** When it happened, as RFC 3339 in UTC. */
    time: string;
    data: E[Type];
    id?: string;
    metadata?: any;
    /** The link that the event came through. */
    link?: { stream: string; revision: number };
  };
}[keyof E & string];

/** The key being folded, and the way to write beside its state. */
export interface Out {
  readonly key: string;
  /** Adds a link to the event being folded to the stream. */
  link(stream: string): void;
  /** Appends an event, exactly once, with the time of the event being folded. */
  emit(stream: string, type: string, data?: unknown, metadata?: unknown): void;
}

/** A number becomes its text. */
export type Key = string | Integer;

/** What a script exports by default. */
export interface Projection<State = any, E = Events> {
  /** Streams, categories and results add up, and types narrow. The default is every event. */
  from?: {
    streams?: readonly string[];
    categories?: readonly string[];
    results?: readonly string[];
    types?: readonly (keyof E & string)[];
  };
  /** A key for each stream (the default), the one key `all`, or any number of keys for each event. */
  key?: "stream" | "single" | ((event: Event<E>) => Key | readonly Key[] | null);
  /** The default is "arrival". */
  order?: "arrival" | "time";
  /** Whether it emits or links. The default is whether `fold` has a third parameter. */
  outputs?: boolean;
  /** The field of the state that readers see in place of all of it. Null there hides the key. */
  shows?: string;
  /** Fields to index, as dotted paths. */
  index?: readonly string[];
  /** Fields for full-text search. */
  search?: readonly string[];
  /** The state of a key before its first event. The default is `{}`. */
  init?(key: string): State;
  /** Returns the next state. Nothing keeps the one that it has changed, and null removes the key. */
  fold(state: State, event: Event<E>, out: Out): State | null | void;
}
