// Charts over time, with a colour for each tier.
import { COLOURS, legend, timeScale } from "./charts.js";
import { card, el, place, set } from "./dom.js";
import { counted, duration, moment } from "./format.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{p50: number, p95: number} | null} Times
 * @typedef {{requests: number, fallbacks: number, first_output_ms: Times, total_ms: Times}} Stretch
 * @typedef {{from: number, stretch_ms: number, tiers: {id: string, stretches: Stretch[]}[]}} Trend
 * @typedef {"first_output_ms" | "total_ms"} Measure
 */

const SVG = "http://www.w3.org/2000/svg";
const QUARTERS = [0, 1, 2, 3, 4];
const DAY_MS = 86_400_000;

/**
 * @param {Trend} trend
 * @returns {HTMLElement}
 */
export function trendCards(trend) {
  return el(
    "div.trends",
    card("Fallbacks over time", `in each ${duration(trend.stretch_ms)}`, fallbacks(trend)),
    card("First output over time", "p50, and up to p95", latency(trend, "first_output_ms")),
    card("Latency over time", "whole replies: p50, and up to p95", latency(trend, "total_ms")),
  );
}

/**
 * Columns, stacked by the tier that was left.
 * @param {Trend} trend
 * @returns {HTMLElement}
 */
function fallbacks(trend) {
  const { tiers } = trend;
  const totals = tiers[0].stretches.map((_, at) =>
    tiers.reduce((sum, { stretches }) => sum + stretches[at].fallbacks, 0),
  );
  if (!totals.some(Boolean)) return el("p.nothing", "The chain never moved past a tier.");
  const top = 4 * Math.ceil(Math.max(...totals) / 4);
  const columns = totals.map((_, at) => {
    let below = 0;
    const pieces = tiers.map(({ stretches }, tier) => {
      const share = stretches[at].fallbacks / top;
      below += share;
      return share > 0 && rise(el(`i.stack.${colour(tier)}`), below - share, share);
    });
    const told = tiers.map(
      ({ id, stretches }) =>
        `${id}: ${counted(stretches[at].fallbacks, "fallback")}, ${counted(stretches[at].requests, "request")}`,
    );
    return column(trend, at, told, pieces);
  });
  const labels = QUARTERS.map((quarter) => String((quarter * top) / 4));
  return plot(trend, labels, columns, (id) => `past ${id}`);
}

/**
 * A line through each tier's medians, with a stalk from each up to p95.
 * @param {Trend} trend
 * @param {Measure} measure
 * @returns {HTMLElement}
 */
function latency(trend, measure) {
  const { tiers } = trend;
  const series = tiers.map(({ stretches }) => stretches.map((stretch) => stretch[measure]));
  const timed = series.map((times) => times.filter(Boolean)).filter((times) => times.length);
  if (!timed.length) return el("p.nothing", "No request succeeded.");
  const { ticks, at: height } = timeScale(
    timed.flatMap((times) => usual(times.map(({ p50 }) => p50))),
    Math.max(...timed.flat().map(({ p95 }) => p95)),
  );
  const columns = series[0].map((_, at) => {
    const marks = series.map((times, tier) => {
      if (!times[at]) return null;
      const { p50, p95 } = times[at];
      return [
        rise(el(`i.stalk.${colour(tier)}`), height(p50), height(p95) - height(p50)),
        p50 <= ticks.at(-1) && rise(el(`i.dot.${colour(tier)}`), height(p50)),
        p95 > ticks.at(-1) && el(`i.over.${colour(tier)}`),
      ];
    });
    const told = tiers.map(({ id }, tier) => {
      const times = series[tier][at];
      return times && `${id}: p50 ${duration(times.p50)}, p95 ${duration(times.p95)}`;
    });
    return column(trend, at, told.filter(Boolean), marks);
  });
  const lines = series.map((times, tier) => polyline(times.map((time) => time && height(time.p50)), tier));
  const labels = ticks.map((ms) => (ms ? duration(ms) : "0"));
  const chart = plot(trend, labels, [lines, columns], (id) => id);
  if (chart.querySelector(".over")) chart.querySelector(".legend").append(el("span", "▲ beyond the scale"));
  return chart;
}

/**
 * @param {Trend} trend
 * @param {string[]} labels From the bottom to the top.
 * @param {Child} marks
 * @param {(tier: string) => string} name
 * @returns {HTMLElement}
 */
function plot({ from, stretch_ms: stretchMs, tiers }, labels, marks, name) {
  const spanMs = tiers[0].stretches.length * stretchMs;
  const times = [0, 0.5, 1].map((at) => place(el("span", clock(from + at * spanMs, spanMs)), at));
  return el(
    "div.chart.trend",
    el(
      "div.levels",
      labels.map((label, at) => rise(el("span", label), at / (labels.length - 1))),
    ),
    el("div.plot", marks),
    el("div.times", times),
    legend(tiers.map(({ id }, tier) => [colour(tier), name(id)])),
  );
}

/**
 * One stretch of time, which tells its figures when it is pointed at.
 * @param {Trend} trend
 * @param {number} at
 * @param {string[]} told
 * @param {Child} marks
 * @returns {HTMLElement}
 */
function column({ from, stretch_ms: stretchMs, tiers }, at, told, marks) {
  const stretches = tiers[0].stretches.length;
  const title = [`from ${moment(from + at * stretchMs)}`, ...told].join("\n");
  return set(place(el("div.column", marks), at / stretches, 1 / stretches), { title });
}

/**
 * @param {(number | null)[]} heights From 0 to 1. The line is broken where there is none.
 * @param {number} tier
 * @returns {SVGElement}
 */
function polyline(heights, tier) {
  const moves = heights.map((height, at) =>
    height === null ? "" : `${heights[at - 1] == null ? "M" : "L"}${at + 0.5} ${1 - height}`,
  );
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("d", moves.join(""));
  const drawing = document.createElementNS(SVG, "svg");
  drawing.setAttribute("class", colour(tier));
  drawing.setAttribute("viewBox", `0 0 ${heights.length} 1`);
  drawing.setAttribute("preserveAspectRatio", "none");
  drawing.append(path);
  return drawing;
}

/**
 * Places an element along its parent's height, in fractions of it.
 * @param {HTMLElement} element
 * @param {number} from
 * @param {number} [length]
 * @returns {HTMLElement}
 */
function rise(element, from, length) {
  element.style.bottom = `${from * 100}%`;
  if (length !== undefined) element.style.height = `${length * 100}%`;
  return element;
}

/**
 * A time, as exactly as a chart of that span needs it.
 * @param {number} unixMillis
 * @param {number} spanMs
 * @returns {string}
 */
function clock(unixMillis, spanMs) {
  /** @type {Intl.DateTimeFormatOptions} */
  const day = { month: "short", day: "numeric" };
  /** @type {Intl.DateTimeFormatOptions} */
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const date = new Date(unixMillis);
  if (spanMs > 3 * DAY_MS) return date.toLocaleString(undefined, day);
  if (spanMs > DAY_MS / 2) return date.toLocaleString(undefined, { weekday: "short", ...time });
  return date.toLocaleString(undefined, spanMs > 600_000 ? time : { ...time, second: "2-digit" });
}

/**
 * All but the slowest tenth, so that a slow hour sets the scale and one slow request does not.
 * @param {number[]} times
 * @returns {number[]}
 */
function usual(times) {
  return times.toSorted((a, b) => a - b).slice(0, Math.ceil(0.9 * times.length));
}

/**
 * @param {number} tier
 * @returns {string}
 */
function colour(tier) {
  // The first two series are red and amber, which would read as faults.
  return `series-${(tier + 2) % COLOURS}`;
}
