// SPDX-License-Identifier: MIT
/** The page around the views: its heading, tabs, scope and range. */
import { groupBy } from "viewer/arrays.js";
import { initTheme } from "viewer/colours.js";
import { button, fill, h, hideTooltip } from "viewer/dom.js";
import { EventsView } from "viewer/events.js";
import { basename, count, duration, moment, plural } from "viewer/format.js";
import { FunctionsView } from "viewer/functions.js";
import { HangView } from "viewer/hang.js";
import { OverviewView } from "viewer/overview.js";
import { loadReport } from "viewer/report.js";
import { State } from "viewer/state.js";
import { Strip } from "viewer/strip.js";
import { TimelineView } from "viewer/timeline.js";

/**
 * @import { Report } from "viewer/report.js"
 * @import { View } from "viewer/state.js"
 */

/** A longer menu would be slow to build and of no use. */
const MAX_THREADS_IN_MENU = 5000;

/** The views that have something to show. @param {State} state @param {Strip} strip */
function availableViews(state, strip) {
  const { head, samples, events, hasTimeline, dump } = state.report;
  /** @type {Map<string, () => View>} */
  const views = new Map();
  if (dump) views.set("hang", () => new HangView(state.report, dump));
  views.set("overview", () => new OverviewView(state));
  if (hasTimeline)
    views.set("timeline", () => new TimelineView(state, (window) => strip.showWindow(window)));
  if (events.length) views.set("events", () => new EventsView(state));
  if (samples.length || head.reduction.waits.kept)
    views.set("functions", () => new FunctionsView(state));
  return views;
}

/** @param {Report} report */
function title(report) {
  const { hosts, head } = report, target = String(report.fact("target") ?? "");
  const program = target.startsWith("/") ? basename(target) : target;
  const name = report.dump && !report.hasTimeline ? "Stack dump"
    : `Profile${program && ` of ${program}`}`;
  const where = hosts.length === 1 ? hosts[0] : plural(hosts.length, "host");
  const when = new Date(head.startMs).toLocaleString("en-GB", { year: "numeric", month: "short",
    day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short" });
  document.title = `${name} on ${where} · ${head.program}`;
  return h("h1", "", name, h("small", "", `${where} · ${when}`));
}

/** @param {State} state */
function scopeMenu(state) {
  const { report } = state, { processes, threads } = report.head;
  const threadsOf = groupBy(threads.keys(), (thread) => threads[thread].process);
  const ranks = [...new Set(processes.map(({ rank }) => rank))].filter((rank) => rank >= 0);
  const menu = h("select", { ariaLabel: "Scope", onchange: () => state.set({ scope: menu.value }) },
    new Option("All processes", ""));
  for (const rank of ranks.sort((a, b) => a - b))
    menu.append(new Option(`rank ${rank}`, `r${rank}`));
  processes.forEach(({ name, pid }, index) => {
    const own = threads.length <= MAX_THREADS_IN_MENU && threadsOf.get(index) || [];
    menu.append(h("optgroup", { label: report.processLabel(index) },
      new Option(`process ${name} ${pid}`, `p${index}`),
      ...own.length > 1 ? own.map((id) => new Option(report.threadLabel(id), `t${id}`)) : []));
  });
  return menu;
}

/** @param {State} state */
function rangeChip(state) {
  if (!state.range) return null;
  const [from, to] = state.range, step = Math.min((to - from) / 100, 1e9);
  const chip = button("chip", () => state.set({ range: null }),
    `${moment(from, step)} to ${moment(to, step)} (${duration(to - from)}) ×`);
  chip.title = "Clear the range (Esc)";
  return chip;
}

/** Says what was done to a report too large for a page. @param {Report} report */
function reductionNote({ head: { reduction: { events, samples, waits, points }, program } }) {
  const merged = Object.entries({ samples, waits, "counter readings": points })
    .filter(([, { slot }]) => slot)
    .map(([name, { slot }]) => `like ${name} within ${duration(slot)} are merged`);
  if (events.kept < events.offered) {
    merged.unshift(`of ${count(events.offered)} events it has ${count(events.kept)}, ` +
      "the longest of each name");
  }
  return merged.length > 0 && h("p", { className: "notice", role: "note" },
    h("b", "", "This page is a summary: "), `${merged.join("; ")}. For every detail, cut a range: `,
    h("code", "", `${program} view --from=10s --to=20s REPORT`));
}

/** @param {Report} report */
function show(report) {
  const state = new State(report), strip = new Strip(state);
  const makers = availableViews(state, strip), names = [...makers.keys()];
  /** @type {Record<string, View>} */
  const views = {};
  const scope = scopeMenu(state), chip = h("span"), main = h("main");
  const tabs = names.map((name) => h("button", { role: "tab",
    onclick: () => state.set({ view: name }) }, name[0].toUpperCase() + name.slice(1)));
  const theme = button("plain theme", initTheme(() => state.onChange({})));
  theme.ariaLabel = theme.title = "Switch between light and dark";
  fill(document.body,
    h("header", "", h("span", "logo", report.head.program), title(report),
      h("nav", { role: "tablist" }, ...tabs), h("div", "filters", chip, scope, theme)),
    reductionNote(report), strip.element, main);

  state.onChange = (wish) => {
    const view = views[state.view] ??= /** @type {() => View} */ (makers.get(state.view))();
    const filters = report.hasTimeline && state.view !== "hang";
    tabs.forEach((tab, i) => tab.ariaSelected = String(names[i] === state.view));
    strip.element.hidden = scope.hidden = chip.hidden = !filters;
    scope.value = state.scope;
    fill(chip, rangeChip(state));
    hideTooltip();
    if (!view.element.isConnected) fill(main, view.element);
    view.update(wish);
    if (filters) strip.draw();
  };
  addEventListener("popstate", () => state.restore(names));
  addEventListener("keydown", ({ key, target }) => {
    if (key === "Escape" && !(target instanceof HTMLInputElement))
      state.set(state.event >= 0 ? { event: -1 } : { range: null });
  });
  state.restore(names);
}

loadReport(document.getElementById("payload")?.textContent ?? "").then(show, (error) =>
  fill(document.body, h("p", "empty", "This page is damaged, or the browser is too old for it " +
    `(${error}). Make it again with xsys export --format=html.`)));
