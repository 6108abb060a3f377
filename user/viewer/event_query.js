// SPDX-License-Identifier: MIT
/** Finds, adds up and orders events. */
import { lowerBound, sortRows } from "viewer/arrays.js";

/**
 * @import { Kind, Report } from "viewer/report.js"
 * @import { State } from "viewer/state.js"
 * @typedef {{id: number, kind: Kind, count: number, time: number}} KindTotal
 */

/** The events in the scope that touch the range. @param {State} state */
export function eventsInView({ report: { events }, bounds: [from, to], threads }) {
  const rows = new Uint32Array(lowerBound(events.time, to));
  let length = 0;
  for (let row = 0; row < rows.length; row++)
    if (threads[events.owner[row]] && events.time[row] + events.duration[row] >= from)
      rows[length++] = row;
  return rows.subarray(0, length);
}

/**
 * @param {Uint32Array} rows @param {(row: number) => boolean} keeps
 * @returns {Uint32Array} as rows.filter() would, in a fraction of its time
 */
export function filterRows(rows, keeps) {
  const kept = new Uint32Array(rows.length);
  let length = 0;
  for (let i = 0; i < rows.length; i++) if (keeps(rows[i])) kept[length++] = rows[i];
  return kept.subarray(0, length);
}

/**
 * Those with every word in their name, category, thread or arguments (as name=value).
 * @param {Report} report @param {Uint32Array} rows @param {string} query in lower case
 */
export function searchEvents(report, rows, query) {
  const { events, head } = report;
  for (const word of query.split(/\s+/).filter(Boolean)) {
    /** @param {string} text */
    const has = (text) => text.toLowerCase().includes(word);
    const inKind = head.kinds.map(({ category, name }) => has(`${category} ${name}`));
    const inThread = head.threads.map((_, thread) => has(report.threadLabel(thread)));
    const inArgs = new Int8Array(report.argListCount);
    /** @param {number} list */
    const argsHave = (list) => (inArgs[list] ||=
      report.argsOf(list).some(([name, value]) => has(`${name}=${value}`)) ? 1 : -1) > 0;
    rows = filterRows(rows, (row) =>
      inKind[events.kind[row]] || inThread[events.owner[row]] || argsHave(events.args[row]));
  }
  return rows;
}

/**
 * Time outside the range is left out.
 * @param {State} state @param {Uint32Array} rows @returns {KindTotal[]} the most time first
 */
export function totalsByKind({ report: { events, head }, bounds: [from, to] }, rows) {
  const counts = new Float64Array(head.kinds.length), times = counts.slice();
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i], start = events.time[row];
    counts[events.kind[row]] += events.count[row];
    times[events.kind[row]] += Math.min(start + events.duration[row], to) - Math.max(start, from);
  }
  return head.kinds.map((kind, id) => ({ id, kind, count: counts[id], time: times[id] }))
    .filter(({ count }) => count).sort((a, b) => b.time - a.time);
}

/** The place of each text in the alphabet. @param {string[]} texts */
function places(texts) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const result = new Uint32Array(texts.length);
  [...texts.keys()].sort((a, b) => compare(texts[a], texts[b]))
    .forEach((index, place) => result[index] = place);
  return result;
}

/**
 * @param {Report} report @param {Uint32Array} rows in order of time
 * @param {string} field @param {boolean} descending
 */
export function sortEvents(report, rows, field, descending) {
  const { events, head } = report;
  rows = rows.slice();
  if (field === "Duration") {
    rows = sortRows(rows, (row) => events.duration[row]);
  } else if (field === "Thread") {
    const order = places(head.threads.map((_, thread) => report.threadLabel(thread)));
    rows = sortRows(rows, (row) => order[events.owner[row]]);
  } else if (field !== "Start") {
    const order = places(head.kinds.map(({ category, name }) =>
      field === "Name" ? name : `${category} ${name}`));
    rows = sortRows(rows, (row) => order[events.kind[row]]);
  }
  return descending ? rows.reverse() : rows;
}
