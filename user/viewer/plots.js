// SPDX-License-Identifier: MIT
/** Counters as values over time. */
import { lowerBound } from "viewer/arrays.js";
import { bytes, heading, measured, number, percent } from "viewer/format.js";

/** @import { Report } from "viewer/report.js" */

/** One series; a counter's increases become rates. */
export class Plot {
  /** @param {Report} report @param {number} index */
  constructor({ points, head }, index) {
    const series = this.series = head.series[index], rows = points.byOwner[index];
    const unit = 10 ** -series.decimals, isRate = series.kind === "counter";
    this.start = Float64Array.from(rows, (row) => points.time[row]);
    this.end = Float64Array.from(rows, (row) => points.time[row] + points.duration[row]);
    // A first or last reading can cover next to no time, which would make its rate a spike.
    const usual = Float64Array.from(rows, (row) => points.duration[row]).sort()[rows.length >> 1];
    this.value = Float64Array.from(rows, (row) => points.value[row] * unit *
      (isRate ? 1e9 / Math.max(points.duration[row], usual / 4, 1e6) : 1));
    // A level holds until the next reading; a maximum, from when it was read.
    if (series.kind === "peak") this.start.set(this.end);
    if (!isRate) this.start.subarray(1).forEach((next, i) => this.end[i] = next);
    this.max = this.value.reduce((a, b) => Math.max(a, b), 0);
    this.min = this.value.reduce((a, b) => Math.min(a, b), 0);
    // A share is drawn against the whole, so that 1% does not look like a full load.
    const whole = series.name.endsWith("percent") ? 100 : isRate && series.name.endsWith("_s");
    this.ceiling = Math.max(this.max, Number(whole));
  }

  /** @param {number} value */
  format(value) {
    const { kind, name } = this.series;
    if (kind !== "counter") return measured(name, value);
    if (name.endsWith("_s")) return percent(value, 1);
    if (name.endsWith("_ns")) return percent(value, 1e9);
    return `${name.endsWith("bytes") ? bytes(value) : number(value)}/s`;
  }

  /** @param {number} time */
  at(time) {
    const index = lowerBound(this.end, time);
    if (this.start[index] <= time) return this.value[index];
    return this.series.kind === "counter" ? 0 : NaN;
  }

  /**
   * The highest value within each of `width` equal steps; NaN where there is none.
   * @param {number} from @param {number} to @param {number} width
   */
  columns(from, to, width) {
    const columns = new Float64Array(width).fill(NaN), scale = width / (to - from);
    for (let i = lowerBound(this.end, from); i < this.start.length && this.start[i] < to; i++) {
      const last = Math.min((this.end[i] - from) * scale, width - 1);
      for (let x = Math.max(Math.floor((this.start[i] - from) * scale), 0); x <= last; x++)
        if (!(columns[x] > this.value[i])) columns[x] = this.value[i];
    }
    return columns;
  }
}

/** @param {import("viewer/report.js").Series} series */
export function seriesLabel({ name, table, process }) {
  return heading(process >= 0 && table !== "process" ? `${table}_${name}` : name);
}
