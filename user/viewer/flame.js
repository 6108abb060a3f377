// SPDX-License-Identifier: MIT
/** A flame graph, with callers above what they call. A click zooms in. */
import { beginDrawing, drawFitted, drawFunctionName, onNextFrame } from "viewer/canvas.js";
import { css, rgb } from "viewer/colours.js";
import { h, hideTooltip, showTooltip } from "viewer/dom.js";
import { basename, percent } from "viewer/format.js";

/**
 * @import { CallNode } from "viewer/profile.js"
 * @import { Func } from "viewer/report.js"
 * @typedef {{node: CallNode, x: number, width: number}} Box
 */

const ROW_HEIGHT = 19;
const MIN_WIDTH = 0.75;

export class Flame {
  #canvas = h("canvas", { role: "img", ariaLabel: "Flame graph" });
  #extent = h("div", "", this.#canvas);
  element = h("div", "flame scroller", this.#extent);
  /** @type {Box[][]} by depth */
  #rows = [];
  /** @type {CallNode | undefined} */
  #root;
  /** @type {CallNode | undefined} */
  #focus;
  /** @type {((func: Func) => boolean) | null} */
  #matches = null;
  /** @type {(weight: number) => string} */
  #describe = String;

  constructor() {
    this.element.onscroll = onNextFrame(() => this.#draw());
    new ResizeObserver(onNextFrame(() => this.#layOut())).observe(this.element);
    this.#canvas.onpointermove = (event) => this.#hover(event);
    this.#canvas.onpointerleave = hideTooltip;
    this.#canvas.onclick = (event) => {
      this.#focus = this.#nodeAt(event) ?? this.#root;
      this.#layOut();
    };
  }

  /**
   * @param {CallNode} root @param {((func: Func) => boolean) | null} matches
   * @param {(weight: number) => string} describe
   */
  show(root, matches, describe) {
    if (root !== this.#root) this.#root = this.#focus = root;
    this.#matches = matches;
    this.#describe = describe;
    this.#layOut();
  }

  #layOut() {
    const focus = this.#focus, width = this.element.clientWidth;
    if (!focus || !width) return;
    this.#rows = [];
    for (let /** @type {CallNode | null} */ node = focus; node; node = node.parent)
      this.#rows[node.depth] = [{ node, x: 0, width }];
    for (let row = this.#rows[focus.depth]; row.length; this.#rows.push(row)) {
      row = row.flatMap(({ node, x }) => node.children.map((child) => {
        const box = { node: child, x, width: width * child.total / focus.total };
        x += box.width;
        return box;
      }).filter((box) => box.width >= MIN_WIDTH));
    }
    this.#extent.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    this.#draw();
  }

  #draw() {
    const { clientWidth, clientHeight, scrollTop } = this.element;
    const { context, ink } = beginDrawing(this.#canvas, clientWidth, clientHeight);
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    for (const row of this.#rows.slice(first, first + clientHeight / ROW_HEIGHT + 2)) {
      for (const { node: { func, depth }, x, width } of row) {
        const y = depth * ROW_HEIGHT - scrollTop, found = this.#matches?.(func);
        context.globalAlpha = found === false || depth < (this.#focus?.depth ?? 0) ? 0.55 : 1;
        context.fillStyle = css(found ? rgb("match") : rgb(func.kind, func.name));
        context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
        context.fillStyle = ink.text;
        const middle = y + (ROW_HEIGHT - 1) / 2;
        const used = drawFunctionName(context, func.short, x + 4, middle, width - 8);
        context.globalAlpha *= 0.55;
        if (width - used > 110)
          drawFitted(context, basename(func.module), x + used + 12, middle, width - used - 16);
      }
    }
    context.globalAlpha = 1;
  }

  /** @param {MouseEvent} event */
  #nodeAt({ offsetX, offsetY }) {
    return this.#rows[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)]
      ?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const node = this.#nodeAt(event), whole = this.#root?.total ?? 0;
    this.#canvas.style.cursor = node ? "pointer" : "";
    showTooltip(event, node ? [
      h("b", "", node.func.name),
      node.func.module,
      `${percent(node.total, whole)} in all: ${this.#describe(node.total)}`,
      node.self > 0 && `${percent(node.self, whole)} in itself: ${this.#describe(node.self)}`,
    ] : []);
  }
}
