// The panel beside the waterfall. A step is fetched only when it is chosen, which keeps a long turn light.
import { actionDetail, facts } from "./actions.js";
import { badge, card, el } from "./dom.js";
import { count, counted, dollars, duration, tokens } from "./format.js";
import { api } from "./route.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{role: "user" | "assistant" | "call" | "result", tool: string | null, text: string, is_error: boolean}} Line
 * @typedef {{name: string, effect: string, description: string, schema: string}} Offer
 * @typedef {object} Model
 * @property {string} tier
 * @property {string} model
 * @property {string} provider
 * @property {string} system
 * @property {Offer[]} tools
 * @property {string | null} forced
 * @property {number} messages
 * @property {Line[]} sent
 * @property {Record<string, any> | null} attempt
 * @property {Line[] | null} reply
 * @property {number | null} calls
 */

const LATEST_LINES = 8;
const TITLES = { skip: "Skipped", fallback: "Fallback", gate: "Close gate", room: "Made room", hook: "Hook", failure: "Failure" };

/** It outlives a redraw, so that what the reader has unfolded stays open while the turn runs. */
let panel = { element: el("div"), turn: "", wanted: -1, drawn: "" };

/**
 * @param {string} turn
 * @returns {HTMLElement}
 */
export function inspector(turn) {
  if (panel.turn !== turn) panel = { element: el("div.inspector"), turn, wanted: -1, drawn: "" };
  return panel.element;
}

/**
 * @param {string} turn
 * @param {import("./waterfall.js").Step} step
 * @returns {Promise<void>}
 */
export async function inspect(turn, step) {
  const element = inspector(turn);
  panel.wanted = step.seq;
  const detail = await api("step", { turn, step: step.seq });
  const drawing = JSON.stringify([step, detail]);
  if (panel.element !== element || panel.wanted !== step.seq || panel.drawn === drawing) return;
  panel.drawn = drawing;

  const { model, action, note, message } = detail;
  const [title, body] = model
    ? ["Model", modelPanel(model)]
    : action
      ? ["Tool call", actionDetail(action)]
      : [TITLES[step.kind] ?? "Step", el("pre", note ?? message)];
  element.replaceChildren(
    card(title, [step.name, " ", badge(step.status, step.tone)], el("div.padded", body)),
  );
}

/**
 * @param {Model} model
 * @returns {Child}
 */
function modelPanel({ tier, model, provider, system, tools, forced, messages, sent, attempt, reply, calls }) {
  const results = sent.filter((line) => line.role === "result");
  return [
    facts([
      ["Tier", tier],
      ["Model", `${model} on ${provider}`],
      ["Forced tool", forced ?? "none"],
      ["Calls made", count(calls)],
      ["First output", duration(attempt?.first_output_ms)],
      ["Total", duration(attempt?.total_ms)],
      ["Tokens", tokens(attempt?.usage ?? {})],
      ["Cost", dollars(attempt?.cost)],
      ["HTTP", attempt?.status],
      ["Request id", attempt?.request_id],
    ]),
    attempt?.message && el("p.failure", attempt.message),
    section("system", "System prompt", system && el("pre", system)),
    section("offered", `Tools offered (${tools.length})`, tools.length > 0 && tools.map(offer)),
    section("replayed", `Results replayed (${results.length})`, results.length > 0 && lines(results)),
    section("answer", "Reply", reply && lines(reply)),
    folded(`The conversation as sent: ${counted(messages, "message")}`, () => sent.map(line)),
  ];
}

/**
 * @param {string} name
 * @param {string} title
 * @param {Child} body
 * @returns {HTMLElement}
 */
function section(name, title, body) {
  return el(`section.${name}`, el("h3", title), body || el("p.muted", "None."));
}

/**
 * @param {Offer} tool
 * @returns {HTMLElement}
 */
function offer({ name, effect, description, schema }) {
  const summary = [el("code", el("strong", name)), " ", badge(effect), " ", el("span.muted", description)];
  return folded(summary, () => [el("p.prose", description), el("pre", schema)]);
}

/**
 * @param {Line[]} all
 * @returns {Child}
 */
function lines(all) {
  const earlier = all.slice(0, -LATEST_LINES);
  return [
    earlier.length > 0 && folded(`${earlier.length} earlier`, () => earlier.map(line)),
    all.slice(-LATEST_LINES).map(line),
  ];
}

/**
 * @param {Line} line
 * @returns {HTMLElement}
 */
function line({ role, tool, text, is_error: isError }) {
  const who = el("header", role, tool && el("strong", tool));
  return el(`div.line.${isError ? "bad" : role}`, who, el("pre", text));
}

/**
 * A section whose elements are made only when it is opened.
 * @param {Child} summary
 * @param {() => Child} body
 * @returns {HTMLElement}
 */
function folded(summary, body) {
  const details = el("details", el("summary.clip", summary));
  details.addEventListener("toggle", () => details.append(el("div", body())), { once: true });
  return details;
}
