// SPDX-License-Identifier: MIT
/** The Events view: every call, range and wait in a table, beside their totals by name. */
import { sum } from "viewer/arrays.js";
import { css, kindRgb } from "viewer/colours.js";
import { argumentsOf, eventDetails } from "viewer/details.js";
import { fill, h, searchBox, swatch } from "viewer/dom.js";
import { eventsInView, filterRows, searchEvents, sortEvents, totalsByKind }
  from "viewer/event_query.js";
import { count, duration, moment, plural } from "viewer/format.js";
import { Grid } from "viewer/grid.js";
import { placeOf } from "viewer/report.js";

/**
 * @import { KindTotal } from "viewer/event_query.js"
 * @import { Kind } from "viewer/report.js"
 * @import { State, Wish } from "viewer/state.js"
 */

const COLUMNS = [
  { title: "Start", width: "116px", numeric: true, sortable: true },
  { title: "Duration", width: "88px", numeric: true, sortable: true },
  { title: "Name", width: "minmax(120px, 2fr)", sortable: true },
  { title: "Category", width: "84px", sortable: true },
  { title: "Thread", width: "minmax(100px, 2fr)", sortable: true },
  { title: "Arguments", width: "minmax(100px, 3fr)" },
  { title: "Python caller", width: "minmax(80px, 2fr)" },
];
const TOTAL_COLUMNS = [
  { title: "Name", width: "minmax(0, 1fr)" },
  { title: "Count", width: "78px", numeric: true },
  { title: "Time", width: "74px", numeric: true },
];

/** @param {Kind} kind */
function kindLabel(kind) {
  return h("span", { title: `${kind.category}: ${kind.name}` }, swatch(css(kindRgb(kind))),
    kind.name);
}

export class EventsView {
  #search = searchBox("Search names, threads and arguments", (text) => {
    this.#query = text;
    this.update({});
  });
  #status = h("span", "status");
  #totalsGrid = new Grid();
  #grid = new Grid();
  #details = h("div");
  element = h("div", "view", h("div", "toolbar", this.#search, this.#status),
    h("div", "fill events", this.#totalsGrid.element, this.#grid.element), this.#details);
  #state;
  #columns;
  #query = "";
  /** The one kind to list, or -1. */
  #kind = -1;
  #order = { column: 0, descending: false };
  /** What #rows and #totals were computed for. */
  #key = "";
  /** @type {Uint32Array} */
  #rows = new Uint32Array();
  /** @type {KindTotal[]} */
  #totals = [];

  /** @param {State} state */
  constructor(state) {
    const hasPython = state.report.funcs.some(({ kind }) => kind === "python");
    this.#state = state;
    this.#columns = hasPython ? COLUMNS : COLUMNS.slice(0, -1);
  }

  /** @param {Wish} wish */
  update({ reveal, search }) {
    const state = this.#state;
    if (search !== undefined) this.#setSearch(search);
    let changed = this.#compute();
    if (reveal && state.event >= 0 && !this.#rows.includes(state.event)) {
      this.#setSearch("");
      changed = this.#compute();
      if (state.filterKey !== "null " && !this.#rows.includes(state.event)) {
        state.set({ range: null, scope: "" }, { reveal });
        return;
      }
    }
    fill(this.#details, eventDetails(state, "Timeline"));
    this.#drawTotals();
    const rows = this.#rows, selected = rows.indexOf(state.event);
    this.#grid.show({
      columns: this.#columns, length: rows.length, selected,
      order: this.#order, reorder: () => this.update({}),
      cells: (index) => this.#cells(rows[index]),
      choose: (index) => state.set({ event: rows[index] }),
    }, changed);
    if (reveal && selected >= 0) this.#grid.reveal(selected, 8);
  }

  /** @param {string} text */
  #setSearch(text) {
    this.#query = (this.#search.value = text).toLowerCase();
    this.#kind = -1;
  }

  /** Returns whether anything changed. */
  #compute() {
    const state = this.#state, { report } = state, { column, descending } = this.#order;
    const key = [state.filterKey, this.#query, this.#kind, column, descending].join("\0");
    if (key === this.#key) return false;
    this.#key = key;
    let rows = searchEvents(report, eventsInView(state), this.#query);
    this.#totals = totalsByKind(state, rows);
    if (!this.#totals.some(({ id }) => id === this.#kind)) this.#kind = -1;
    if (this.#kind >= 0) rows = filterRows(rows, (row) => report.events.kind[row] === this.#kind);
    this.#rows = sortEvents(report, rows, COLUMNS[column].title, descending);
    fill(this.#status, plural(rows.length, "event"));
    return true;
  }

  #drawTotals() {
    const totals = this.#totals;
    this.#totalsGrid.show({
      columns: TOTAL_COLUMNS, length: totals.length + 1,
      selected: totals.findIndex(({ id }) => id === this.#kind) + 1,
      cells: (index) => {
        const total = totals[index - 1];
        return total ? [kindLabel(total.kind), count(total.count), duration(total.time)]
          : ["All", count(sum(totals, (each) => each.count)), ""];
      },
      choose: (index) => {
        this.#kind = totals[index - 1]?.id ?? -1;
        this.update({});
      },
    }, false);
  }

  /** @param {number} event */
  #cells(event) {
    const { report } = this.#state, { events } = report;
    const kind = report.head.kinds[events.kind[event]];
    const caller = report.framesOf(events.stack[event]).find(({ func }) => func.kind === "python");
    return [
      moment(events.time[event], 1e3), duration(events.duration[event]), kindLabel(kind),
      h("span", "faint", kind.category), report.threadLabel(events.owner[event]),
      h("span", "faint", argumentsOf(report, event).map((pair) => pair.join("=")).join("  ")),
      caller && h("span", "", caller.func.short, h("span", "faint", ` ${placeOf(caller)}`)),
    ].slice(0, this.#columns.length);
  }
}
