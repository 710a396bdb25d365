// The panel beside the waterfall. A step is fetched only when it is chosen, which keeps a long turn light.
import { get, unlessAbsent } from "./api.js";
import { callDetail } from "./calls.js";
import { badge, card, el } from "./dom.js";
import { count } from "./format.js";
import { lines, modelPanel } from "./model.js";
import { keyed } from "./morph.js";
import { facts, said } from "./parts.js";
import { paragraphs } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./waterfall.js").Step} Step
 * @typedef {import("./model.js").Line} Line
 * @typedef {{what: string, tokens_before: number, tokens_after: number, lines: Line[], more: number}} Compaction
 * @typedef {object} Detail
 * @property {import("./model.js").Model} [model]
 * @property {import("./calls.js").FullCall} [action]
 * @property {Compaction} [compaction]
 * @property {string} [note]
 * @property {{title: string, content: import("./parts.js").Said} | null} [exhibit]
 */

const TITLES = {
  attempt: "Model",
  skip: "Skipped",
  fallback: "Fallback",
  gate: "Close gate",
  room: "Made room",
  notice: "Told to the model",
  hook: "Hook",
  failure: "Failure",
};

export class Inspector {
  #turn;
  /** What was asked for last. An answer to anything earlier is dropped. */
  #wanted = "";
  /** @type {{subject: string, version: string, step: Step | undefined, detail: Detail} | null} */
  #shown = null;

  /** @param {string} turn */
  constructor(turn) {
    this.#turn = turn;
  }

  /**
   * Fetches the choice's detail, unless it is on show and nothing has happened since.
   * @param {import("./turn.js").Choice} choice
   * @param {Step | undefined} step
   * @param {import("./turn.js").Turn} turn
   * @param {AbortSignal} [signal]
   * @returns {Promise<void>}
   */
  async load(choice, step, { events, summary }, signal) {
    const { call } = choice;
    const subject = JSON.stringify(choice);
    const version = JSON.stringify([subject, events, summary.activity, summary.expired]);
    this.#wanted = version;
    if (this.#shown?.version === version) return;
    const turn = this.#turn;
    const asking = call
      ? get("call", { turn, call }, signal).then((action) => ({ action }))
      : get("step", { turn, step: choice.step }, signal);
    const absent = { note: call ? `The turn has no call ${call}.` : `The turn has no step ${choice.step}.` };
    const detail = (await unlessAbsent(asking)) ?? absent;
    if (this.#wanted === version) this.#shown = { subject, version, step, detail };
  }

  /** @returns {HTMLElement} */
  draw() {
    if (!this.#shown) return el("div.inspector");
    const { subject, step, detail } = this.#shown;
    const title = detail.action ? "Tool call" : (TITLES[step?.kind] ?? "Step");
    const aside = detail.action?.tool ?? (step && [step.name, " ", badge(step.status, step.tone)]);
    return el("div.inspector", keyed(subject, card(title, aside, el("div.padded", this.#body(detail)))));
  }

  /**
   * @param {Detail} detail
   * @returns {Child}
   */
  #body({ model, action, compaction, note, exhibit }) {
    if (model) return modelPanel(this.#turn, model);
    if (action) return callDetail(action);
    if (compaction) return madeRoom(this.#turn, compaction);
    return [paragraphs("pre", note), exhibit && [el("h3", exhibit.title), said(this.#turn, exhibit.content)]];
  }
}

/**
 * @param {string} turn
 * @param {Compaction} compaction
 * @returns {Child}
 */
function madeRoom(turn, compaction) {
  return [
    facts([
      ["Tokens before", `about ${count(compaction.tokens_before)}`],
      ["Tokens after", `about ${count(compaction.tokens_after)}`],
    ]),
    el("p.remark", `To make room, ${compaction.what}. The record keeps everything.`),
    el("section.changed", el("h3", "What the model is sent instead"), lines(turn, "changed", compaction.lines)),
    compaction.more > 0 && el("p.muted", `${count(compaction.more)} more messages were changed.`),
  ];
}
