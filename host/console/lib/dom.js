// Builds and updates elements. Text only ever becomes text nodes and attribute values.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {Array<Child>} Children */
/** @typedef {(event: any) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Props */

/** @type {WeakMap<Node, Record<string, Handler>>} */
const handlers = new WeakMap();
/** @type {WeakMap<Node, string>} */
const sources = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  handlers.get(/** @type {Node} */ (event.currentTarget))?.[event.type]?.(event);
}

/** @param {Node} node @param {Record<string, Handler>} byType */
function listen(node, byType) {
  handlers.set(node, byType);
  for (const type of Object.keys(byType)) node.addEventListener(type, dispatch);
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element @param {Props} props @param {Child} children
 */
function fill(element, props, children) {
  /** @type {Record<string, Handler>} */
  const byType = {};
  for (const [name, value] of Object.entries(props)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === "function") byType[name.slice("on".length)] = value;
    // The content security policy refuses the attribute.
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  listen(element, byType);
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Props | string} [props] Attributes and `on…` handlers, or only the classes.
 * @param {Children} children
 */
export function h(tag, props = {}, ...children) {
  const all = typeof props === "string" ? { class: props || null } : props;
  return fill(document.createElement(tag), all, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Props} props @param {Children} children */
export function svg(tag, props, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Has `patch` leave an element alone for as long as it is made from the same text.
 * @param {string} source @param {HTMLElement} element
 */
export function madeFrom(source, element) {
  sources.set(element, source);
  return element;
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Node} old @param {Node} next */
function update(old, next) {
  const source = sources.get(next);
  if (source !== undefined && source === sources.get(old)) return;
  if (source === undefined) sources.delete(old);
  else sources.set(old, source);
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // A control stays busy until its work ends, however often it is drawn meanwhile.
    if (!next.hasAttribute(name) && name !== "aria-busy") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") /** @type {HTMLElement} */ (old).style.cssText = value;
    else old.setAttribute(name, value);
  }
  listen(old, handlers.get(next) ?? {});
  patch(old, [...next.childNodes]);
}

/**
 * Gives an element new children, changing only what differs, so that focus, selected text and
 * scrolling outlast a live update. Children with a `data-key` are matched by it, others by order.
 * @param {Element} parent @param {Children} children
 */
export function patch(parent, ...children) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.map((node) => [keyOf(node), node]));
  const plain = present.filter((node) => keyOf(node) === null).values();
  const wanted = nodes(children).map((next) => {
    const old = keyOf(next) === null ? plain.next().value : keyed.get(keyOf(next));
    keyed.delete(keyOf(next));
    if (old?.nodeName !== next.nodeName) return next;
    update(old, next);
    return old;
  });
  const kept = new Set(wanted);
  for (const node of present) if (!kept.has(node)) node.remove();
  /** @type {Node | null} */
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}
