// Lays a directed graph out in columns, from left to right.

/**
 * @typedef {object} Place
 * @property {string | null} id Null where an edge only passes through a column.
 * @property {number} column
 * @property {number} y Of its middle, in rows.
 * @property {Place[]} parents
 */

/** @param {Place} place */
const height = (place) => (place.id === null ? 0.3 : 1);

/** @param {number[]} numbers */
const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/**
 * Puts each place as near to where it wants to be as those above it allow.
 * @param {Place[]} column @param {(place: Place) => Place[]} neighbours
 */
function align(column, neighbours) {
  for (const place of column) {
    const wanted = neighbours(place).map(({ y }) => y);
    if (wanted.length > 0) place.y = mean(wanted);
  }
  let free = 0;
  for (const place of column.sort((a, b) => a.y - b.y)) {
    place.y = Math.max(place.y, free + height(place) / 2);
    free = place.y + height(place) / 2;
  }
}

/**
 * An edge that would close a cycle is left out.
 * @param {Map<string, Set<string>>} parentsOf Every node, with those that lead to it.
 * @returns {Place[][]}
 */
export function layOut(parentsOf) {
  /** @type {Place[][]} */
  const columns = [];
  /** @type {Map<string, Place | null>} */
  const seen = new Map();

  /** @param {string | null} id @param {number} column @param {Place[]} parents */
  function add(id, column, parents) {
    const place = { id, column, parents, y: 0 };
    (columns[column] ??= []).push(place);
    return place;
  }

  /** @param {Place} from @param {number} column @returns {Place} */
  const carry = (from, column) =>
    from.column === column ? from : carry(add(null, from.column + 1, [from]), column);

  /** @param {string} id @returns {Place[]} */
  function visit(id) {
    if (!seen.has(id) && parentsOf.has(id)) {
      seen.set(id, null);
      const parents = [...(parentsOf.get(id) ?? [])].flatMap(visit);
      const last = Math.max(-1, ...parents.map(({ column }) => column));
      seen.set(
        id,
        add(
          id,
          last + 1,
          parents.map((parent) => carry(parent, last)),
        ),
      );
    }
    const place = seen.get(id);
    return place ? [place] : [];
  }

  for (const id of parentsOf.keys()) visit(id);
  for (const column of columns) align(column, (place) => place.parents);
  // Only now can the sources be put beside what reads them.
  const readers = columns[1] ?? [];
  align(columns[0] ?? [], (source) => readers.filter((it) => it.parents.includes(source)));
  return columns;
}
