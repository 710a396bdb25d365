// A turn's steps on a time line. A click or an arrow key chooses one.
import { axisEnd, timeAxis } from "./charts.js";
import { el, place, set } from "./dom.js";
import { duration } from "./format.js";

/**
 * @typedef {object} Step
 * @property {number} seq
 * @property {"attempt" | "skip" | "fallback" | "tool" | "submit" | "gate" | "room" | "hook" | "approval" | "failure"} kind
 * @property {string} name
 * @property {string} status
 * @property {"good" | "warn" | "bad" | "plain"} tone
 * @property {number} start_ms
 * @property {number | null} length_ms
 * @property {number | null} first_output_ms
 * @property {string | null} call
 * @typedef {(step: Step | undefined, isByReader: boolean) => void} Choose
 */

const MOVES = { ArrowUp: -1, ArrowDown: 1 };

/**
 * @param {Step[]} steps
 * @param {number} lengthMs
 * @param {Choose} onChoice
 * @returns {{element: HTMLElement, choose: Choose}}
 */
export function waterfall(steps, lengthMs, onChoice) {
  const end = axisEnd(
    steps.reduce((latest, step) => Math.max(latest, step.start_ms + step.length_ms), lengthMs),
  );
  const rows = steps.map((step) => set(row(step, end), { tabIndex: -1, onclick: () => choose(step, true) }));
  let chosen = 0;

  /** @type {Choose} */
  function choose(step, isByReader) {
    if (!step) return;
    set(rows[chosen], { ariaCurrent: null, tabIndex: -1 });
    chosen = steps.indexOf(step);
    set(rows[chosen], { ariaCurrent: "true", tabIndex: 0 });
    if (isByReader) rows[chosen].focus();
    onChoice(step, isByReader);
  }

  const element = el("div.waterfall.scroll", el("div.ruler", timeAxis(end)), rows);
  element.addEventListener("keydown", (event) => {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    choose(steps[chosen + MOVES[event.key]], true);
  });
  return { element, choose };
}

/**
 * @param {Step} step
 * @param {number} end
 * @returns {HTMLElement}
 */
function row(step, end) {
  return el(
    `button.step.${step.kind}.${step.tone}`,
    el("span.kind", step.kind),
    set(el("span.clip", step.name), { title: step.name }),
    el("span.status.clip", step.status),
    el("div.track.ruled", bar(step, end)),
    el("span.number.muted", step.length_ms ? duration(step.length_ms) : ""),
  );
}

/**
 * The pale part of an attempt's bar is its wait for the first output.
 * @param {Step} step
 * @param {number} end
 * @returns {HTMLElement}
 */
function bar({ start_ms: start, length_ms: length, first_output_ms: firstOutput }, end) {
  if (length === null) return place(el("i.bar.open"), start / end, 1 - start / end);
  if (length === 0) return place(el("i.moment"), start / end);
  const wait = firstOutput !== null && place(el("i.wait"), 0, firstOutput / length);
  return place(el("i.bar", wait), start / end, length / end);
}
