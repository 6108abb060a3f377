// SPDX-License-Identifier: MIT
/** Small tables, and those of `xsys stats`. */
import { button, fill, h } from "viewer/dom.js";
import { count, heading, measured } from "viewer/format.js";

/**
 * @import { Child } from "viewer/dom.js"
 * @import { Cell, Table } from "viewer/report.js"
 */

const FIRST_ROWS = 12;

/** @param {Child[]} titles @param {string[]} classes by column @param {Child[][]} rows */
export function plainTable(titles, classes, rows) {
  return h("table", "",
    h("thead", "", h("tr", "", ...titles.map((title, i) => h("th", classes[i], title)))),
    h("tbody", "", ...rows.map((cells) =>
      h("tr", "", ...cells.map((cell, i) => h("td", classes[i], cell))))));
}

/** @param {Cell} a @param {Cell} b */
function compareCells(a, b) {
  if (a === null || b === null) return Number(b === null) - Number(a === null);
  return typeof a === "number" && typeof b === "number" ? a - b
    : String(a).localeCompare(String(b), "en", { numeric: true });
}

/**
 * Sortable, and without the columns that say nothing.
 * @param {Table} table @param {boolean} oneHost
 */
export function statsTable({ name, columns, rows, length }, oneHost) {
  const element = h("div", "wide");
  const shown = [...columns.keys()].filter((column) =>
    rows.some((row) => row[column] !== null) && !(oneHost && columns[column] === "host"));
  const classes = shown.map((column) =>
    rows.some((row) => typeof row[column] === "number") ? "numeric" : "");
  let limit = FIRST_ROWS, sortedBy = -1;
  /** @param {number} column */
  const sortBy = (column) => {
    rows = sortedBy === column ? [...rows].reverse()
      : [...rows].sort((a, b) => compareCells(b[column], a[column]));
    sortedBy = column;
    draw();
  };
  const showAll = () => {
    limit = Infinity;
    draw();
  };
  const titles = shown.map((column) =>
    button("plain", () => sortBy(column), heading(columns[column])));
  const draw = () => fill(element,
    plainTable(titles, classes, rows.slice(0, limit).map((row) => shown.map((column) => {
      const cell = row[column];
      return typeof cell === "number" ? measured(columns[column], cell) : cell ?? "–";
    }))),
    rows.length > limit && button("link", showAll, `Show ${count(rows.length)} rows`),
    length > rows.length &&
      h("p", "faint", `xsys stats --table=${name} has all ${count(length)} rows.`));
  draw();
  return element;
}
