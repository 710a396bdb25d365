// Horizontal charts, with a row for each tier.
import { el, place, set } from "./dom.js";
import { duration } from "./format.js";

/** @typedef {Record<"min" | "p25" | "p50" | "p75" | "p95" | "p99" | "max", number | null>} Latency */

const TICKS = 4;
const COLOURS = 8;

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
 * @param {number} end
 * @returns {HTMLElement}
 */
export function timeAxis(end) {
  const ticks = Array.from({ length: TICKS + 1 }, (_, tick) => tick / TICKS);
  return el(
    "div.axis",
    ticks.map((at) => place(el("span", at ? duration(at * end) : "0"), at)),
  );
}

/**
 * @param {{name: string, latency: Latency}[]} rows
 * @returns {HTMLElement}
 */
export function boxPlot(rows) {
  const end = axisEnd(Math.max(...rows.map(({ latency }) => latency.max ?? 0)));
  const plots = rows.map(({ name, latency }) => chartRow(name, box(latency, end), duration(latency.p50)));
  const key = legend([
    ["box", "p25 to p75"],
    ["median", "p50"],
    ["tail", "p95"],
    ["whisker", "min to max"],
  ]);
  return el("div.chart", plots, el("div.chart-row", el("span"), timeAxis(end)), key);
}

/**
 * @param {Latency} latency
 * @param {number} end
 * @returns {HTMLElement}
 */
function box(latency, end) {
  const { min, p25, p50, p75, p95, max } = latency;
  if (p50 == null) return el("div.track.ruled");
  const marks = [
    place(el("i.whisker"), min / end, (max - min) / end),
    place(el("i.box"), p25 / end, (p75 - p25) / end),
    place(el("i.tail"), p95 / end),
    place(el("i.median"), p50 / end),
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
function legend(entries) {
  return el(
    "div.legend",
    entries.map(([style, label]) => el("span", el(`i.${style}`), label)),
  );
}
