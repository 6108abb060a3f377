// SPDX-License-Identifier: MIT
/** What the reader has chosen. It is kept in the address, so that a link leads back to it. */
import { clamp } from "viewer/canvas.js";

/**
 * @import { Func, Report } from "viewer/report.js"
 * @typedef {[number, number]} Range from, and up to but not including
 * @typedef {object} Choices
 * @property {string} view
 * @property {Range | null} range
 * @property {string} scope "" for everything, else "r" and a rank, or "p" or "t" and an index
 * @property {number} event the selected one, or -1
 * @typedef {{reveal?: boolean, func?: Func, offCpu?: boolean, search?: string}} Wish
 *   what a link asks of the view that it leads to
 * @typedef {{element: HTMLElement, update: (wish: Wish) => void}} View
 */

export class State {
  view = "";
  /** @type {Range | null} */
  range = null;
  scope = "";
  event = -1;
  /** @type {(wish: Wish) => void} */
  onChange = () => {};
  /** @type {boolean[]} by index: whether it is in the scope */
  processes = [];
  /** @type {Uint8Array} likewise */
  threads = new Uint8Array();

  /** @param {Report} report */
  constructor(report) {
    this.report = report;
  }

  /** Changes whenever the range or the scope does. */
  get filterKey() {
    return `${this.range} ${this.scope}`;
  }

  /** @returns {Range} */
  get bounds() {
    return this.range ?? [-Infinity, Infinity];
  }

  /** @param {Partial<Choices>} changes @param {Wish} wish */
  set(changes, wish = {}) {
    const leavesView = changes.view && this.view && changes.view !== this.view;
    Object.assign(this, changes);
    this.#applyScope();
    const address = new URLSearchParams({ view: this.view });
    if (this.range) address.set("range", this.range.join("_"));
    if (this.scope) address.set("scope", this.scope);
    if (this.event >= 0) address.set("event", String(this.event));
    try {
      history[leavesView ? "pushState" : "replaceState"](null, "", `#${address}`);
    } catch {
      // A sandboxed frame, as in a ticket system's preview, has no history to keep.
    }
    this.onChange(wish);
  }

  /** Takes what is valid in the address. @param {string[]} views the first is the default */
  restore(views) {
    const address = new URLSearchParams(location.hash.slice(1));
    const [from, to] = (address.get("range") ?? "").split("_")
      .map((time) => clamp(Number(time), 0, this.report.duration));
    const event = Number(address.get("event") ?? -1);
    this.view = views.find((view) => view === address.get("view")) ?? views[0];
    this.set({
      range: from < to ? [from, to] : null,
      scope: address.get("scope") ?? "",
      event: event in this.report.events.time ? event : -1,
    }, { reveal: true });
  }

  #applyScope() {
    const { processes, threads } = this.report.head;
    const [type, id] = [this.scope[0], Number(this.scope.slice(1))];
    this.processes = processes.map(({ rank }, index) => !type || (type === "r" && rank === id) ||
      (type === "p" && index === id) || (type === "t" && threads[id]?.process === index));
    if (type && !this.processes.includes(true)) {
      this.scope = "";
      this.#applyScope();
      return;
    }
    this.threads = Uint8Array.from(threads, ({ process }, index) =>
      Number(type === "t" ? index === id : this.processes[process] ?? true));
  }
}
