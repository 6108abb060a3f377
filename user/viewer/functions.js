// SPDX-License-Identifier: MIT
/** The Functions view: flame graphs, and flat, top-down and bottom-up tables. */
import { sum } from "viewer/arrays.js";
import { css, rgb } from "viewer/colours.js";
import { fill, h, meter, searchBox, segmented, swatch } from "viewer/dom.js";
import { Flame } from "viewer/flame.js";
import { basename, count, duration, percent, plural } from "viewer/format.js";
import { Grid } from "viewer/grid.js";
import { callTree, pathsOf, tally, weighStacks } from "viewer/profile.js";

/**
 * @import { Child } from "viewer/dom.js"
 * @import { CallNode, Tally } from "viewer/profile.js"
 * @import { Frame, Func } from "viewer/report.js"
 * @import { State, Wish } from "viewer/state.js"
 * @typedef {"flame" | "flat" | "top-down" | "bottom-up"} Shape
 */

/** @type {[Shape, string][]} */
const SHAPES = [["flame", "Flame graph"], ["flat", "Flat"], ["top-down", "Top-down"],
  ["bottom-up", "Bottom-up"]];
const KIND_LABELS = { python: "Python", native: "Native", kernel: "Kernel" };
const COLUMNS = [
  ...["Self %", "Self", "Total %", "Total"].map((title, i) =>
    ({ title, width: i % 2 ? "80px" : "120px", numeric: true, sortable: true })),
  { title: "Function", width: "minmax(200px, 1fr)", sortable: true },
  { title: "Module", width: "minmax(80px, 220px)", sortable: true },
];

export class FunctionsView {
  #controls = h("div", "controls");
  #search = searchBox("Search functions", (text) => {
    this.#query = text;
    this.#draw(true);
  });
  #status = h("span", "status");
  #content = h("div", "fill");
  element = h("div", "view", h("div", "toolbar", this.#controls, this.#search, this.#status),
    this.#content);
  #flame = new Flame();
  #grid = new Grid();
  #state;
  #offCpu;
  /** @type {Shape} */
  #shape = "flame";
  /** @type {Set<string>} kinds of frame */
  #hidden = new Set();
  #options = { byThread: false, withPlumbing: false };
  #query = "";
  #order = { column: 1, descending: true };
  #selected = -1;
  /** What #root and #flat were computed for. */
  #key = "";
  #root;
  /** @type {Tally[]} */
  #flat = [];
  /** @type {Set<CallNode>} */
  #open = new Set();

  /** @param {State} state */
  constructor(state) {
    this.#state = state;
    this.#offCpu = !state.report.samples.length;
    this.#root = callTree(state.report, [], false);
  }

  /** @param {Wish} wish */
  update({ func, offCpu }) {
    if (func) {
      this.#offCpu = Boolean(offCpu);
      this.#hidden.delete(func.kind);
      this.#query = (this.#search.value = func.name).toLowerCase();
    }
    const key = [this.#state.filterKey, this.#offCpu, this.#shape,
      ...Object.values(this.#options), ...this.#hidden].join();
    const changed = key !== this.#key;
    this.#key = key;
    if (changed) this.#compute();
    this.#drawControls();
    this.#draw(changed);
  }

  #compute() {
    const { report } = this.#state, stacks = weighStacks(this.#state, this.#offCpu);
    /** @param {Frame} frame */
    const shows = (frame) => !this.#hidden.has(frame.func.kind);
    this.#root = callTree(report, pathsOf(report, stacks, shows, this.#options),
      this.#shape === "bottom-up");
    this.#flat = tally(report, stacks, (frame) => shows(frame) && frame.func);
    this.#open = new Set();
    this.#selected = -1;
    if (this.#shape === "top-down") this.#openHotPath(this.#root);
  }

  /** Opens `node`, and on down while one callee has most of the time. @param {CallNode} node */
  #openHotPath(node) {
    for (this.#open.add(node); node.children[0]?.total > node.total / 2; this.#open.add(node))
      node = node.children[0];
  }

  #drawControls() {
    const { funcs } = this.#state.report, options = this.#options;
    /** @param {boolean} pressed @param {() => unknown} flip @param {...Child} label */
    const toggle = (pressed, flip, ...label) => h("button", {
      className: "toggle", ariaPressed: String(pressed), onclick: () => {
        flip();
        this.update({});
      },
    }, ...label);
    fill(this.#controls,
      segmented([["on", "On CPU"], ["off", "Off CPU"]], this.#offCpu ? "off" : "on", (value) => {
        this.#offCpu = value === "off";
        this.update({});
      }),
      segmented(SHAPES, this.#shape, (shape) => {
        this.#shape = shape;
        this.update({});
      }),
      ...Object.entries(KIND_LABELS).filter(([kind]) => funcs.some((func) => func.kind === kind))
        .map(([kind, label]) => toggle(!this.#hidden.has(kind),
          () => this.#hidden.delete(kind) || this.#hidden.add(kind),
          swatch(css(rgb(kind))), label)),
      ...this.#shape === "flat" ? [] : [
        toggle(options.withPlumbing, () => options.withPlumbing = !options.withPlumbing,
          h("span", { title: "Callers such as the interpreter's own functions" }, "Plumbing")),
        toggle(options.byThread, () => options.byThread = !options.byThread, "By thread"),
      ]);
  }

  /** @param {boolean} fromTop */
  #draw(fromTop) {
    const root = this.#root, query = this.#query;
    const found = this.#state.report.funcs.map(({ name, short, module }) =>
      `${name}\n${short}\n${module}`.toLowerCase().includes(query));
    /** @param {Func} func */
    const matches = (func) => found[func.id];
    /** @param {number} weight */
    const describe = (weight) =>
      this.#offCpu ? `${duration(weight)} blocked` : plural(weight, "sample");
    const matched = query && sum(root.paths, (path) => path.funcs.some(matches) ? path.weight : 0);
    fill(this.#status, matched !== "" && `${percent(matched, root.total)} of `,
      describe(root.total));

    const element = this.#shape === "flame" ? this.#flame.element : this.#grid.element;
    if (!root.total) {
      fill(this.#content, h("p", "empty", this.#offCpu
        ? "No waits here. They are collected with -r=offcpu."
        : "No samples here. They are collected with -r=cpu."));
      return;
    }
    if (!element.isConnected) fill(this.#content, element);
    if (this.#shape === "flame") this.#flame.show(root, query ? matches : null, describe);
    else if (this.#shape === "flat") this.#drawFlat(matches, fromTop);
    else this.#drawTree(matches, fromTop);
  }

  /** @param {Tally | CallNode} entry @param {Child} lead @param {boolean} marked */
  #cells({ func, self, total }, lead, marked) {
    const whole = this.#root.total, amount = this.#offCpu ? duration : count;
    return [
      self > 0 && meter(self / whole, percent(self, whole)), self > 0 && amount(self),
      meter(total / whole, percent(total, whole)), amount(total),
      h("span", { title: func.name }, lead, swatch(css(rgb(func.kind))),
        h(marked ? "mark" : "span", "", func.short)),
      h("span", { className: "faint", title: func.module }, basename(func.module)),
    ];
  }

  /** @template {Tally | CallNode} Entry @param {Entry[]} entries */
  #sorted(entries) {
    const { column, descending } = this.#order;
    /** @type {(a: Entry, b: Entry) => number} */
    const compare = (a, b) => {
      if (column === 4) return a.func.short.localeCompare(b.func.short);
      if (column === 5) return basename(a.func.module).localeCompare(basename(b.func.module));
      return (column < 2 && a.self - b.self) || a.total - b.total;
    };
    return [...entries].sort((a, b) => descending ? compare(b, a) : compare(a, b));
  }

  /** @param {(func: Func) => boolean} matches @param {boolean} fromTop */
  #drawFlat(matches, fromTop) {
    const rows = this.#sorted(this.#flat.filter(({ func }) => matches(func)));
    this.#grid.show({
      columns: COLUMNS, length: rows.length, selected: this.#selected,
      order: this.#order, reorder: () => this.#draw(true),
      cells: (index) => this.#cells(rows[index], null, false),
      choose: (index) => {
        this.#selected = index;
        this.#drawFlat(matches, false);
      },
    }, fromTop);
  }

  /**
   * A search leaves the branches that hold a match.
   * @param {(func: Func) => boolean} matches @param {boolean} fromTop
   */
  #drawTree(matches, fromTop) {
    /** @type {CallNode[]} */
    const rows = [];
    /** @param {CallNode} parent */
    const list = (parent) => {
      for (const node of parent.children) {
        if (this.#query && !node.paths.some(({ funcs }) => funcs.some(matches))) continue;
        rows.push(node);
        if (this.#open.has(node)) list(node);
      }
    };
    list(this.#root);
    this.#grid.show({
      columns: COLUMNS, length: rows.length, selected: this.#selected,
      cells: (index) => {
        const node = rows[index], twisty = h("i", "twisty");
        if (node.children.length) twisty.dataset.open = String(this.#open.has(node));
        twisty.style.marginLeft = `min(${(node.depth - 1) * 9}px, 60%)`;
        return this.#cells(node, twisty, Boolean(this.#query) && matches(node.func));
      },
      choose: (index, key) => {
        const node = rows[index], isOpen = this.#open.has(node);
        if (key === "ArrowLeft" || (!key && isOpen)) this.#open.delete(node);
        else if (key === "ArrowRight" || !key) this.#openHotPath(node);
        this.#selected = index;
        this.#drawTree(matches, false);
      },
    }, fromTop);
  }
}
