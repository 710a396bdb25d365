// Horizontal charts, with a row for each tier.
import { el, place, set } from "./dom.js";
import { duration } from "./format.js";

/**
 * @typedef {Record<"min" | "p25" | "p50" | "p75" | "p95" | "p99" | "max", number | null>} Latency
 * @typedef {object} Scale
 * @property {number[]} ticks Times that are evenly spread along it, from its start to its end.
 * @property {(ms: number) => number} at A time's place, from 0 to 1.
 * @property {boolean} isLogarithmic
 */

const TICKS = 4;
export const COLOURS = 8;
const REACH_IN_MEDIANS = 4;
const FAR_APART = 12;

/**
 * The end of a time axis that holds `longest` and has round ticks.
 * @param {number} longest
 * @returns {number}
 */
export function axisEnd(longest) {
  const least = Math.max(longest, TICKS) / TICKS;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  return (
    TICKS * magnitude * [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((step) => step * magnitude >= least)
  );
}

/**
 * A scale on which the usual times can be read. It ends at a few times the slowest median, so that
 * one slow request does not flatten the rest, and it is logarithmic if the medians are far apart.
 * @param {number[]} medians
 * @param {number} longest
 * @returns {Scale}
 */
export function timeScale(medians, longest) {
  const fastest = Math.max(Math.min(...medians), 1);
  const slowest = Math.max(...medians, 1);
  const reach = Math.min(longest, REACH_IN_MEDIANS * slowest);
  if (slowest < FAR_APART * fastest) return linearScale(axisEnd(reach));

  const start = 10 ** Math.floor(Math.log10(fastest / 2));
  const factor = [3, 5, 10, 20, 50].find((factor) => start * factor ** TICKS >= reach) ?? 100;
  return {
    ticks: Array.from({ length: TICKS + 1 }, (_, tick) => start * factor ** tick),
    at: (ms) => Math.min(Math.log(Math.max(ms / start, 1)) / Math.log(factor ** TICKS), 1),
    isLogarithmic: true,
  };
}

/**
 * @param {number} end
 * @returns {Scale}
 */
function linearScale(end) {
  return {
    ticks: Array.from({ length: TICKS + 1 }, (_, tick) => (tick * end) / TICKS),
    at: (ms) => Math.min(ms / end, 1),
    isLogarithmic: false,
  };
}

/**
 * @param {number} end
 * @returns {HTMLElement}
 */
export function timeAxis(end) {
  return axisOf(linearScale(end));
}

/**
 * @param {Scale} scale
 * @returns {HTMLElement}
 */
function axisOf({ ticks }) {
  return el(
    "div.axis",
    ticks.map((ms, tick) => place(el("span", ms ? duration(ms) : "0"), tick / TICKS)),
  );
}

/**
 * @param {{name: string, latency: Latency}[]} rows
 * @returns {HTMLElement}
 */
export function boxPlot(rows) {
  const timed = rows.map(({ latency }) => latency).filter(({ p50 }) => p50 != null);
  const scale = timeScale(
    timed.map(({ p50 }) => p50),
    Math.max(0, ...timed.map(({ max }) => max)),
  );
  const plots = rows.map(({ name, latency }) => chartRow(name, box(latency, scale), duration(latency.p50)));
  const key = legend([
    ["box", "p25 to p75"],
    ["median", "p50"],
    ["tail", "p95"],
    ["whisker", "min to max"],
  ]);
  if (scale.isLogarithmic) key.append(el("span", "logarithmic"));
  return el("div.chart", plots, el("div.chart-row", el("span"), axisOf(scale)), key);
}

/**
 * @param {Latency} latency
 * @param {Scale} scale
 * @returns {HTMLElement}
 */
function box(latency, { at, ticks }) {
  const { min, p25, p50, p75, p95, max } = latency;
  if (p50 == null) return el("div.track.ruled");
  const end = ticks.at(-1);
  const marks = [
    place(el("i.whisker"), at(min), at(max) - at(min)),
    max > end && el("span.beyond", `→ ${duration(max)}`),
    place(el("i.box"), at(p25), at(p75) - at(p25)),
    p95 <= end && place(el("i.tail"), at(p95)),
    place(el("i.median"), at(p50)),
  ];
  const title = Object.entries(latency)
    .map(([name, ms]) => `${name} ${duration(ms)}`)
    .join("\n");
  return set(el("div.track.ruled", marks), { title });
}

/**
 * @param {{name: string, parts: {reason: string, count: number}[]}[]} rows
 * @returns {HTMLElement}
 */
export function stackedBars(rows) {
  const labels = [...new Set(rows.flatMap(({ parts }) => parts.map((part) => part.reason)))].sort();
  const colours = new Map(labels.map((label, at) => [label, `series-${at % COLOURS}`]));
  const totals = rows.map(({ parts }) => parts.reduce((sum, part) => sum + part.count, 0));
  const most = Math.max(1, ...totals);
  const bars = rows.map(({ name, parts }, at) => {
    let before = 0;
    const pieces = parts.map(({ reason, count }) => {
      const piece = place(el(`i.fill.${colours.get(reason)}`), before / most, count / most);
      before += count;
      return set(piece, { title: `${reason}: ${count}` });
    });
    return chartRow(name, el("div.track", pieces), String(totals[at]));
  });
  return el("div.chart", bars, legend(labels.map((label) => [colours.get(label), label])));
}

/**
 * @param {{name: string, part: number, whole: number}[]} rows
 * @returns {HTMLElement}
 */
export function shareBars(rows) {
  const bars = rows.map(({ name, part, whole }) => {
    const track = el("div.track", place(el("i.fill.rest"), 0, 1), place(el("i.fill.good"), 0, part / whole));
    return chartRow(name, track, `${Math.floor((100 * part) / whole)}% of ${whole}`);
  });
  return el("div.chart", bars);
}

/**
 * @param {string} name
 * @param {HTMLElement} track
 * @param {string} value
 * @returns {HTMLElement}
 */
function chartRow(name, track, value) {
  return el("div.chart-row", set(el("span.clip", name), { title: name }), track, el("span.number", value));
}

/**
 * @param {[style: string, label: string][]} entries
 * @returns {HTMLElement}
 */
export function legend(entries) {
  return el(
    "div.legend",
    entries.map(([style, label]) => el("span", el(`i.${style}`), label)),
  );
}
