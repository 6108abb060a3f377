// SPDX-License-Identifier: MIT
/** A table of any length: only the rows in sight exist. */
import { clamp } from "viewer/canvas.js";
import { button, fill, h } from "viewer/dom.js";

/**
 * @import { Child } from "viewer/dom.js"
 * @typedef {{title: string, width: string, numeric?: boolean, sortable?: boolean}} Column
 * @typedef {object} Source
 * @property {Column[]} columns
 * @property {number} length
 * @property {(index: number) => Child[]} cells
 * @property {number} selected an index, or -1
 * @property {(index: number, key: string) => void} choose by a click, or by the key named
 * @property {{column: number, descending: boolean}} [order]
 * @property {() => void} [reorder] after `order` has been changed
 */

const ROW_HEIGHT = 24;
/** Browsers cut off taller elements, so beyond this the scroll bar is scaled. */
const MAX_HEIGHT = 8e6;

export class Grid {
  #head = h("div", { className: "grid-row grid-head", role: "row" });
  #rows = h("div", "grid-rows");
  #extent = h("div", "", this.#rows);
  #scroller = h("div", { className: "grid-body", tabIndex: 0 }, this.#extent);
  element = h("div", { className: "grid", role: "grid" }, this.#head, this.#scroller);
  /** @type {Source} */
  #source = { columns: [], length: 0, cells: () => [], selected: -1, choose() {} };

  constructor() {
    this.#scroller.onscroll = () => this.#drawRows();
    this.#scroller.onkeydown = (event) => this.#onKey(event);
    new ResizeObserver(() => this.#drawRows()).observe(this.#scroller);
  }

  /** @param {Source} source @param {boolean} fromTop */
  show(source, fromTop) {
    const { columns, order, reorder } = this.#source = source;
    this.element.style.setProperty("--columns", columns.map(({ width }) => width).join(" "));
    this.element.ariaRowCount = String(source.length);
    fill(this.#head, ...columns.map(({ title, numeric, sortable }, column) => {
      const cell = h("div", { className: numeric ? "numeric" : "", role: "columnheader" }, title);
      if (!sortable || !order) return cell;
      if (order.column === column) cell.ariaSort = order.descending ? "descending" : "ascending";
      fill(cell, button("plain", () => {
        order.descending = order.column === column ? !order.descending : Boolean(numeric);
        order.column = column;
        reorder?.();
      }, title));
      return cell;
    }));
    this.#extent.style.height = `${Math.min(source.length * ROW_HEIGHT, MAX_HEIGHT)}px`;
    if (fromTop) this.#scroller.scrollTop = 0;
    this.#drawRows();
  }

  /** Pixels of rows for each pixel scrolled. */
  get #scale() {
    const height = this.#source.length * ROW_HEIGHT, inSight = this.#scroller.clientHeight;
    return height > MAX_HEIGHT ? (height - inSight) / (MAX_HEIGHT - inSight) : 1;
  }

  /** Scrolls just enough to have `margin` rows around a row. @param {number} index */
  reveal(index, margin = 1) {
    const top = index * ROW_HEIGHT, inSight = this.#scroller.clientHeight;
    const room = Math.min(margin * ROW_HEIGHT, inSight / 2 - ROW_HEIGHT);
    this.#scroller.scrollTop = clamp(this.#scroller.scrollTop * this.#scale,
      top + ROW_HEIGHT + room - inSight, top - room) / this.#scale;
    this.#drawRows();
  }

  #drawRows() {
    const { columns, length, cells, selected } = this.#source;
    const { scrollTop, clientHeight } = this.#scroller;
    const offset = scrollTop * this.#scale, first = Math.floor(offset / ROW_HEIGHT);
    const rows = [];
    for (let i = first; i < Math.min(length, (offset + clientHeight) / ROW_HEIGHT); i++) {
      rows.push(h("div", {
        className: "grid-row", role: "row", ariaSelected: String(i === selected),
        onclick: () => this.#source.choose(i, ""),
      }, ...cells(i).map((cell, column) => h("div",
        { className: columns[column].numeric ? "numeric" : "", role: "gridcell" }, cell))));
    }
    this.#rows.style.transform = `translateY(${scrollTop - offset % ROW_HEIGHT}px)`;
    fill(this.#rows, ...rows, !length && h("p", "empty", "Nothing matches."));
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: 0, ArrowRight: 0 }[event.key];
    if (step === undefined || !this.#source.length) return;
    const index = clamp(this.#source.selected + step, 0, this.#source.length - 1);
    event.preventDefault();
    this.#source.choose(index, event.key);
    this.reveal(index);
  }
}
