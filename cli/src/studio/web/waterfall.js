// A turn's steps on a time line. A click or an arrow key chooses one.
import { axisEnd, timeAxis } from "./charts.js";
import { el, place, set } from "./dom.js";
import { duration } from "./format.js";
import { keyed } from "./morph.js";

/**
 * @typedef {"attempt" | "skip" | "fallback" | "gate" | "room" | "notice" | "hook" | "failure"} TurnKind
 * @typedef {"tool" | "agent" | "submit" | "approval"} CallKind
 * @typedef {object} Step
 * @property {number | null} seq A read has none until it ends.
 * @property {TurnKind | CallKind} kind
 * @property {string} name
 * @property {string} status
 * @property {"good" | "warn" | "bad" | "plain" | "accent"} tone
 * @property {number} start_ms
 * @property {number | null} length_ms
 * @property {boolean} is_running
 * @property {number | null} first_output_ms
 * @property {string | null} call
 */

const MOVES = { ArrowUp: -1, ArrowDown: 1 };

/**
 * @param {Step[]} steps
 * @param {number} lengthMs
 * @param {Step | undefined} chosen
 * @param {(step: Step) => void} choose
 * @returns {HTMLElement}
 */
export function waterfall(steps, lengthMs, chosen, choose) {
  const end = axisEnd(
    steps.reduce((latest, step) => Math.max(latest, step.start_ms + step.length_ms), lengthMs),
  );
  const rows = steps.map((step) =>
    set(row(step, end), {
      tabIndex: step === (chosen ?? steps[0]) ? 0 : -1,
      ariaCurrent: step === chosen ? "true" : null,
      onclick: () => choose(step),
    }),
  );
  /** @type {(event: KeyboardEvent) => void} */
  const onkeydown = (event) => {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    const neighbour = steps[steps.indexOf(chosen) + MOVES[event.key]];
    if (!neighbour) return;
    choose(neighbour);
    chosenRow().focus();
  };
  return set(el("div.waterfall.scroll", el("div.ruler", timeAxis(end)), rows), { onkeydown });
}

/**
 * Scrolls the waterfall to the chosen step.
 * @param {boolean} movesThePage Whether the page scrolls too, if the step is still out of sight.
 * @returns {void}
 */
export function revealChosenStep(movesThePage) {
  const row = chosenRow();
  if (!row) return;
  const pane = row.parentElement;
  pane.scrollTop = row.offsetTop - pane.clientHeight / 2;
  if (movesThePage) row.scrollIntoView({ block: "nearest" });
}

/** @returns {HTMLElement | null} */
function chosenRow() {
  return document.querySelector(".step[aria-current]");
}

/**
 * @param {Step} step
 * @param {number} end
 * @returns {HTMLElement}
 */
function row(step, end) {
  const element = el(
    `button.step.is-${step.kind}.${step.tone}`,
    el("span.kind", step.kind),
    set(el("span.name.clip", step.name), { title: step.name }),
    set(el("span.status.clip", step.status), { title: step.status }),
    el("div.track.ruled", bar(step, end)),
    el("span.number.muted", step.length_ms ? duration(step.length_ms) : ""),
  );
  const isRun = step.call !== null && step.kind !== "approval";
  return keyed(isRun ? step.call : String(step.seq), element);
}

/**
 * The pale part of an attempt's bar is its wait for the first output. A step that has not ended is
 * striped.
 * @param {Step} step
 * @param {number} end
 * @returns {HTMLElement}
 */
function bar({ start_ms: start, length_ms: length, is_running: isRunning, first_output_ms: firstOutput }, end) {
  if (length === null) return place(el("i.bar.open"), start / end, 1 - start / end);
  if (isRunning) return place(el("i.bar.open"), start / end, length / end);
  if (length === 0) return place(el("i.moment"), start / end);
  const wait = firstOutput !== null && place(el("i.wait"), 0, firstOutput / length);
  return place(el("i.bar", wait), start / end, length / end);
}
