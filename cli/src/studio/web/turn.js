// One turn: what it said beside what it did, and the waterfall beside the step that is chosen.
import { callLine, facts, outcomeBadge } from "./actions.js";
import { badge, card, el, set } from "./dom.js";
import { count, counted, dollars, duration, moment, tokens } from "./format.js";
import { inspect, inspector } from "./inspector.js";
import { address, here, link } from "./route.js";
import { flags, statusBadge } from "./turns.js";
import { waterfall } from "./waterfall.js";

/**
 * @typedef {import("./waterfall.js").Step} Step
 * @typedef {object} Turn
 * @property {import("./turns.js").Summary} summary
 * @property {string | null} reply
 * @property {string | null} finish
 * @property {string | null} deliverable
 * @property {import("./actions.js").Action[]} actions
 * @property {Step[]} steps
 */

/**
 * @param {Turn} data
 * @returns {HTMLElement[]}
 */
export function turn(data) {
  const { summary, actions, steps } = data;
  const { element, choose } = waterfall(steps, summary.length_ms, (step, isByReader) => {
    if (isByReader) history.replaceState(null, "", address("#turn", { turn: summary.turn, step: step.seq }));
    inspect(summary.turn, step);
  });
  choose(firstChoice(steps), false);

  const calls = actions.map((action) => {
    const row = el("button.action", outcomeBadge(action), callLine(action));
    return set(row, {
      onclick: () =>
        choose(
          steps.findLast((step) => step.call === action.call),
          true,
        ),
    });
  });
  const did = calls.length ? el("div.scroll.short", calls) : el("p.nothing", "No tool was called.");
  const story = el(
    "div.story",
    el("div.pair", card("Reply", "what the model said", reply(data)), card("Actions", "what was done", did)),
    card("Waterfall", `${counted(steps.length, "step")}, pauses left out`, element),
  );
  return [overview(summary), el("div.trace", story, inspector(summary.turn))];
}

/**
 * The step that the address names, or else the last attempt.
 * @param {Step[]} steps
 * @returns {Step | undefined}
 */
function firstChoice(steps) {
  const { step: seq, call } = here().params;
  return (
    steps.findLast((step) => String(step.seq) === seq || step.call === call) ??
    steps.findLast((step) => step.kind === "attempt") ??
    steps.at(-1)
  );
}

/**
 * @param {import("./turns.js").Summary} summary
 * @returns {HTMLElement}
 */
function overview(summary) {
  const { cached_tokens: cached, reasoning_tokens: reasoning } = summary.usage;
  return el(
    "header.overview",
    el("div.title", el("h1.clip", summary.title || summary.turn), statusBadge(summary), flags(summary)),
    facts([
      ["Began", moment(summary.began)],
      ["Time", duration(summary.length_ms)],
      ["Tokens", tokens(summary.usage)],
      ["Cached", cached ? count(cached) : null],
      ["Reasoning", reasoning ? count(reasoning) : null],
      ["Cost", dollars(summary.cost)],
      ["Agent", summary.agent],
      ["Chain", summary.chain],
      ["Answered by", summary.tier],
      ["For", summary.actor],
      ["Turn", el("code", summary.turn)],
      ["Follows", summary.parent && link("turn", { turn: summary.parent }, el("code", summary.parent))],
    ]),
    summary.error && el("p.failure", summary.error.message),
  );
}

/**
 * @param {Turn} data
 * @returns {HTMLElement}
 */
function reply({ reply, finish, deliverable }) {
  if (!reply && !deliverable) return el("p.nothing", "The model has said nothing.");
  return el(
    "div.scroll.short.padded",
    reply && el("p.prose", reply),
    finish === "length" && badge("cut off by the output limit", "warn"),
    deliverable && [el("h3", "Deliverable"), el("pre", deliverable)],
  );
}
