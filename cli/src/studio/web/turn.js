// One turn: what it said beside what it did, and the waterfall beside the step that is chosen.
import { get } from "./api.js";
import { callFlags, callLine, stateBadge } from "./calls.js";
import { card, el, set } from "./dom.js";
import { NOT_STORED, input, lacksContent, reply } from "./exchange.js";
import { count, counted, knownCost, moment, tokens } from "./format.js";
import { Inspector } from "./inspector.js";
import { redraw, refresh } from "./live.js";
import { keyed } from "./morph.js";
import { command, facts } from "./parts.js";
import { link, rewrite } from "./route.js";
import { paragraphs, phrase } from "./text.js";
import { flags, statusBadge, timeTaken } from "./turns.js";
import { revealChosenStep, waterfall } from "./waterfall.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./waterfall.js").Step} Step
 * @typedef {{step?: string, call?: string}} Choice A step by its event's number, or a call's last.
 * @typedef {object} Trace
 * @property {Step[]} steps
 * @property {number | null} first_choice The place of the step to show first.
 * @property {string[]} followers
 * @property {string[]} budgets
 * @property {string | null} resume The command that resumes it, if it has work and no owner.
 * @property {number} events
 * @typedef {import("./exchange.js").Exchange & Trace} Turn
 */

/**
 * @param {Record<string, string>} params
 * @returns {import("./live.js").Page}
 */
export function turnPage({ turn, step, call }) {
  /** @type {Turn | undefined} */
  let data;
  /** @type {Choice | null} */
  let choice = null;
  if (step) choice = { step };
  else if (call) choice = { call };
  const isLinkToStep = choice !== null;
  const inspector = new Inspector(turn);

  /** @returns {Step | undefined} */
  function chosenStep() {
    return data.steps.findLast(({ seq, call }) =>
      choice?.step ? String(seq) === choice.step : call === choice?.call,
    );
  }

  /**
   * @param {AbortSignal} [signal]
   * @returns {Promise<void>}
   */
  async function inspect(signal) {
    if (choice) await inspector.load(choice, chosenStep(), data, signal);
  }

  /**
   * @param {Choice} chosen
   * @returns {void}
   */
  function choose(chosen) {
    choice = chosen;
    rewrite({ turn, ...chosen });
    redraw();
    // If that fails, loading the whole page says why.
    inspect().then(redraw, refresh);
  }

  return {
    everyMs: () => (data?.summary.activity === "live" ? 1000 : 2000),
    title: () => data?.summary.title || turn || "Turn",
    async load(signal) {
      data = await get("turn", { turn }, signal);
      // It is chosen once, so that the panel does not change under its reader as the turn goes on.
      const { steps, first_choice: first } = data;
      if (steps.length) choice ??= choiceOf(steps.at(first ?? -1));
      await inspect(signal);
    },
    draw() {
      const { steps, summary } = data;
      const chart = waterfall(steps, summary.length_ms, chosenStep(), (step) => choose(choiceOf(step)));
      const story = el(
        "div.story",
        el(
          "div.exchange",
          card("Input", "", el("div.pane.scroll.padded", input(data))),
          card("Reply", "what the model said", el("div.pane.scroll.padded", reply(data))),
          card("Actions", "what was done", el("div.pane.scroll", actions(data, choose))),
        ),
        card("Waterfall", `${counted(steps.length, "step")}, pauses left out`, chart),
      );
      return [overview(data), el("div.trace", story, inspector.draw())];
    },
    reveal: () => revealChosenStep(isLinkToStep),
  };
}

/**
 * @param {Step} step
 * @returns {Choice}
 */
function choiceOf({ seq, call }) {
  return seq === null ? { call } : { step: String(seq) };
}

/**
 * @param {Turn} data
 * @returns {HTMLElement}
 */
function overview(data) {
  const { summary, budgets } = data;
  const { caller, relayed } = summary;
  const { cached_tokens: cached, reasoning_tokens: reasoning } = summary.usage;
  return el(
    "header.overview",
    el("div.headline", phrase("h1.clip", summary.title || summary.turn), statusBadge(summary), flags(summary)),
    facts([
      ["Began", moment(summary.began)],
      ["Time", timeTaken(summary)],
      ["Tokens", tokens(summary.usage)],
      ["Cached", cached ? count(cached) : null],
      ["Reasoning", reasoning ? count(reasoning) : null],
      ["Cost", knownCost(summary.spending)],
      ["Budgets", budgets.length > 0 && link("budgets", {}, budgets.join(", "))],
      relayed ? ["Route", `${relayed.route}, over ${relayed.api}`] : ["Agent", summary.agent],
      ["Chain", summary.chain],
      ["Answered by", summary.tier],
      ["For", !relayed && summary.actor && phrase("bdi", summary.actor)],
      ["Client", summary.client && phrase("bdi", summary.client)],
      ["Turn", phrase("code", summary.turn)],
      ["Called by", caller && link("turn", { turn: caller.turn, call: caller.call }, "Open the caller")],
      ["Conversation", neighbours(data)],
    ]),
    alerts(data),
  );
}

/**
 * @param {Turn} data
 * @returns {HTMLElement | null}
 */
function neighbours({ summary: { turn, parent }, followers }) {
  if (!parent && !followers.length) return null;
  /** @type {(follower: string, at: number) => HTMLElement} */
  const next = (follower, at) =>
    keyed(`after ${follower}`, link("turn", { turn: follower }, followers.length > 1 ? `Next ${at + 1} →` : "Next →"));
  return el(
    "span.neighbours",
    parent && keyed("before", link("turn", { turn: parent }, "← Previous")),
    keyed("all", link("conversation", { turn }, "Read it all")),
    followers.map(next),
  );
}

/**
 * What the person on call must know first.
 * @param {Turn} data
 * @returns {Child}
 */
function alerts({ summary, resume }) {
  const { turn, activity, changed, error, pending, expired } = summary;
  const waiting = pending - expired;
  const noOwner =
    `No process is running this turn. Its last event was on ${moment(changed)}. ` +
    "It crashed, was stopped, or waits for a worker.";
  const held = [waiting > 0 && `${counted(waiting, "call")} waiting`, expired > 0 && `${counted(expired, "call")} expired`];
  return [
    error && paragraphs("p.failure", error.message),
    activity === "ownerless" && el("div.ownerless", el("p.failure", noOwner), resume && command(resume)),
    pending > 0 &&
      el("p.held", `${held.filter(Boolean).join(", ")}. `, link("approvals", { turn }, "Open in Approvals")),
  ];
}

/**
 * @param {Turn} data
 * @param {(choice: Choice) => void} choose
 * @returns {Child}
 */
function actions({ summary, actions }, choose) {
  if (lacksContent(summary)) return el("p.nothing", NOT_STORED);
  if (!actions.length) return el("p.nothing", "No tool was called.");
  return actions.map((action) => {
    const onclick = () => {
      choose({ call: action.call });
      revealChosenStep(false);
    };
    const row = el("button.action", stateBadge(action), callLine(action), callFlags(action));
    return keyed(action.call, set(row, { onclick }));
  });
}
