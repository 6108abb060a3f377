// SPDX-License-Identifier: MIT
/** The whole run's activity in one strip above every view. Dragging across it selects a range. */
import { beginDrawing, clamp, onNextFrame } from "viewer/canvas.js";
import { css, rgb } from "viewer/colours.js";
import { drag, h } from "viewer/dom.js";
import { moment } from "viewer/format.js";
import { tickStep } from "viewer/painter.js";

/** @import { Range, State } from "viewer/state.js" */

const HEIGHT = 46;
const AXIS_HEIGHT = 14;
const MAX_BARS = 360;
const LAYERS = ["native", "python", "kernel"];

/**
 * By bar and layer: sampled time by the kind of its innermost frame; without samples, CPU time;
 * without that, the number of events.
 * @param {State} state
 */
function activity({ report, threads, processes }) {
  const { samples, events, points, head, frames, stackFrame } = report;
  const { slot } = head.reduction.samples, grain = 4 * (slot || samples.duration[0] || 0);
  const length = clamp(Math.floor(report.duration / grain), 1, MAX_BARS);
  const bars = Array.from({ length }, () => [0, 0, 0]), scale = length / report.duration;
  /** @param {number} time @param {number} span @param {number} layer @param {number} amount */
  const add = (time, span, layer, amount) => {
    const left = time * scale, right = left + Math.max(span * scale, 1e-6);
    for (let bar = Math.max(Math.floor(left), 0); bar < Math.min(right, length); bar++) {
      const overlap = Math.min(right, bar + 1) - Math.max(left, bar);
      bars[bar][layer] += amount * overlap / (right - left);
    }
  };
  const isCpu = head.series.map(({ name, process }) => name === "cpu_s" && processes[process]);
  if (samples.length) {
    const layers = frames.map(({ func }) => Math.max(LAYERS.indexOf(func.kind), 0));
    for (let row = 0; row < samples.length; row++) {
      const spent = samples.duration[row], layer = layers[stackFrame[samples.stack[row]]] ?? 0;
      if (threads[samples.owner[row]]) add(samples.time[row], slot || spent, layer, spent);
    }
  } else if (isCpu.includes(true)) {
    points.time.forEach((time, row) =>
      isCpu[points.owner[row]] && add(time, points.duration[row], 0, points.value[row]));
  } else {
    events.time.forEach((time, row) => threads[events.owner[row]] && add(time, 0, 0, 1));
  }
  return bars;
}

export class Strip {
  #canvas = h("canvas", { role: "img", ariaLabel: "Activity over the whole run" });
  element = h("div", { className: "strip", title: "Drag to select a range; click to clear it" },
    this.#canvas);
  #state;
  /** @type {string | undefined} what #bars were computed for */
  #scope;
  /** @type {number[][]} */
  #bars = [];
  /** @type {Range | null} */
  #draft = null;
  /** @type {Range | null} what the timeline shows */
  #window = null;

  /** @param {State} state */
  constructor(state) {
    this.#state = state;
    this.#canvas.onpointerdown = (event) => this.#onPress(event);
    new ResizeObserver(onNextFrame(() => this.draw())).observe(this.element);
  }

  /** @param {Range} window */
  showWindow(window) {
    this.#window = window;
    this.draw();
  }

  draw() {
    const state = this.#state, whole = state.report.duration;
    const { context, ink, width } = beginDrawing(this.#canvas, this.element.clientWidth, HEIGHT);
    if (state.scope !== this.#scope) this.#bars = activity(state);
    this.#scope = state.scope;
    const floor = HEIGHT - AXIS_HEIGHT, range = this.#draft ?? state.range;
    const peak = Math.max(...this.#bars.map(([a, b, c]) => a + b + c), 1e-9);
    const colours = LAYERS.map((kind) => css(rgb(kind))), pitch = width / this.#bars.length;
    this.#bars.forEach((bar, index) => {
      const middle = (index + 0.5) * whole / this.#bars.length, x = Math.round(index * pitch);
      let y = floor;
      context.globalAlpha = range && (middle < range[0] || middle > range[1]) ? 0.35 : 1;
      bar.forEach((amount, layer) => {
        const height = amount / peak * (floor - 4);
        context.fillStyle = colours[layer];
        context.fillRect(x, y -= height, Math.round((index + 1) * pitch) - x, height);
      });
    });
    context.globalAlpha = 1;
    context.fillStyle = ink.faint;
    const step = tickStep(120 * whole / Math.max(width, 1));
    for (let time = 0; time < whole * (1 - 40 / width); time += step) {
      context.fillRect(Math.round(time / whole * width), floor, 1, 4);
      context.fillText(moment(time, step), time / whole * width + 4, floor + AXIS_HEIGHT / 2 + 1);
    }
    /** @param {Range} span @param {string} colour */
    const frame = ([from, to], colour) => {
      context.strokeStyle = colour;
      context.strokeRect(Math.round(from / whole * width) + 0.5, 1.5,
        Math.max(Math.round((to - from) / whole * width) - 1, 1), floor - 1);
    };
    const window = state.view === "timeline" && this.#window;
    if (window && window[1] - window[0] < whole) frame(window, ink.text);
    if (range) frame(range, ink.accent);
  }

  /** @param {PointerEvent} event */
  #onPress(event) {
    const whole = this.#state.report.duration, scale = whole / this.element.clientWidth;
    const time = event.offsetX * scale;
    if (event.button) return;
    drag(event, (dx) => {
      const other = clamp(time + dx * scale, 0, whole);
      this.#draft = [Math.floor(Math.min(time, other)), Math.ceil(Math.max(time, other))];
      this.draw();
    }, () => {
      const range = this.#draft;
      this.#draft = null;
      this.#state.set({ range, event: -1 }, { reveal: true });
    });
  }
}
