// What the HTTP API answers. /openapi.json describes each field.

/**
 * @typedef {string} JsonText A user's JSON, exactly as it was written.
 * @typedef {"read" | "write" | "deploy" | "admin"} Scope
 * @typedef {{id: string, tenant: string | null, scopes: Scope[]}} Identity
 * @typedef {Identity & {created: string}} Token
 * @typedef {{position: number, stream: string, key: string | null, message: string}} Fault
 * @typedef {{key: string, state: JsonText}} Entry
 * @typedef {{key: string, before: JsonText | null, after: JsonText | null}} Change
 * @typedef {{name: string, version: number, changed: number, changes?: Change[]}} Deployed
 * @typedef {{stream: string, events: number, revision: number}} Stream
 * @typedef {{arrival: number, event: LogEvent}} Input
 * @typedef {{category: string, type: string}} Output
 */

/**
 * @typedef {object} LogEvent
 * @property {number} position
 * @property {string} stream
 * @property {number} revision
 * @property {string} type
 * @property {string} time
 * @property {JsonText | null} data
 * @property {string} [id]
 * @property {JsonText | null} [metadata]
 * @property {{stream: string, revision: number}} [link]
 */

/**
 * @typedef {object} Status
 * @property {string} name
 * @property {number} version
 * @property {"running" | "building" | "paused" | "faulted"} status
 * @property {number} position
 * @property {number} lag
 * @property {number} keys
 * @property {Fault | null} fault
 * @property {number[]} skipped
 * @property {string} [failed_deploy]
 */

/**
 * @typedef {object} Wiring A projection's place in the flow.
 * @property {string} name
 * @property {Partial<Record<"streams" | "categories" | "results" | "types", string[]>>} from
 * @property {"stream" | "single" | "computed"} key
 * @property {"arrival" | "time"} order
 * @property {string[]} index
 * @property {string[]} search
 * @property {Output[]} outputs
 * @property {string[]} fed_by
 * @property {number | null} previous_version
 * @property {boolean} is_script
 */

/**
 * @typedef {object} Usage
 * @property {number} cpu_ms
 * @property {number} memory_byte_seconds
 * @property {number} peak_memory_bytes
 * @property {number} storage_bytes
 * @property {number} events
 */

export {};
