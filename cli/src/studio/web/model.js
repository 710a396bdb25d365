// The Model panel: what one attempt was sent, and what came back.
import { badge, el } from "./dom.js";
import { NOT_STORED } from "./exchange.js";
import { count, counted, dollars, duration, tokens } from "./format.js";
import { attachments, facts, folded } from "./parts.js";
import { json, paragraphs } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{name: string, effect: string, description: string, schema: string}} Offer
 * @typedef {{usage: Record<string, number | null>, cost: number | null}} Charge
 *
 * @typedef {object} Line
 * @property {"user" | "assistant" | "call" | "result"} role
 * @property {string | null} tool
 * @property {string} text
 * @property {import("./parts.js").File[]} files
 * @property {boolean} is_error
 * @property {string | null} written The call as the model wrote it, if that could not be sent.
 *
 * @typedef {object} Ending
 * @property {number | null} first_output_ms
 * @property {number} total_ms
 * @property {number | null} status
 * @property {string | null} request_id
 * @property {Charge} [estimate]
 *
 * @typedef {object} Model
 * @property {string} tier
 * @property {string} model
 * @property {string} provider
 * @property {string | null} remark
 * @property {string | null} system
 * @property {Offer[] | null} tools
 * @property {string | null} forced
 * @property {number | null} max_output_tokens
 * @property {number} messages
 * @property {Line[] | null} sent It is null for a request whose text is not stored.
 * @property {(Ending & Charge) | null} attempt
 * @property {string | null} failure
 * @property {Line[] | null} reply
 * @property {boolean} is_stored Whether the record has what was said.
 * @property {number | null} calls
 * @property {string | null} before_hooks
 * @property {string | null} summary
 */

const LATEST_LINES = 8;

/**
 * @param {string} turn
 * @param {Model} model
 * @returns {Child}
 */
export function modelPanel(turn, model) {
  const { attempt, remark, before_hooks: beforeHooks } = model;
  const estimate = attempt?.estimate;
  return [
    facts([
      ["Tier", model.tier],
      ["Model", `${model.model} on ${model.provider}`],
      ["Forced tool", model.forced ?? "none"],
      ["Output limit", model.max_output_tokens && count(model.max_output_tokens)],
      ["Calls made", count(model.calls)],
      ["First output", duration(attempt?.first_output_ms)],
      ["Total", duration(attempt?.total_ms)],
      ["Tokens", tokens(attempt?.usage ?? {})],
      ["Cost", dollars(attempt?.cost)],
      ["Charged to budgets", estimate && `about ${tokens(estimate.usage)}, ${dollars(estimate.cost)}`],
      ["HTTP", attempt?.status],
      ["Request id", attempt?.request_id],
    ]),
    remark && el("p.remark", remark),
    section("answer", "Reply", answer(turn, model)),
    beforeHooks != null && section("unhooked", "What the model said, before a hook", paragraphs("pre", beforeHooks)),
    model.sent && request(turn, model),
  ];
}

/**
 * @param {string} turn
 * @param {Model} model
 * @returns {Child}
 */
function answer(turn, { attempt, failure, reply, summary, before_hooks: beforeHooks, is_stored: isStored }) {
  if (failure) return paragraphs("p.failure", failure);
  if (!isStored) return el("p.muted", NOT_STORED);
  if (reply) return reply.length ? lines(turn, "reply", reply) : el("p.muted", "The reply was empty.");
  if (summary) return paragraphs("pre", summary);
  if (beforeHooks != null) return el("p.muted", "A hook kept it from the conversation.");
  return el("p.muted", attempt ? "It did not enter the conversation." : "The request has not ended.");
}

/**
 * @param {string} turn
 * @param {Model} model
 * @returns {Child}
 */
function request(turn, { system, tools, messages, sent }) {
  const results = sent.filter((line) => line.role === "result");
  const whole = `The conversation as sent: ${counted(messages, "message")}`;
  return [
    section("system", "System prompt", system && paragraphs("pre", system)),
    section("offered", `Tools offered (${tools.length})`, tools.length > 0 && tools.map(offer)),
    section("replayed", `Results replayed (${results.length})`, results.length > 0 && lines(turn, "results", results)),
    folded("sent", whole, () => sent.map((piece) => line(turn, piece))),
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
  const summary = [el("code", el("strong", name)), " ", badge(effect), " ", el("bdi.muted", description)];
  return folded(`tool ${name}`, summary, () => [paragraphs("p.prose", description), json("pre", schema)]);
}

/**
 * The latest lines, under a fold with the earlier ones.
 * @param {string} turn
 * @param {string} name
 * @param {Line[]} all
 * @returns {Child}
 */
export function lines(turn, name, all) {
  /** @type {(some: Line[]) => HTMLElement[]} */
  const draw = (some) => some.map((piece) => line(turn, piece));
  const earlier = all.slice(0, -LATEST_LINES);
  return [
    earlier.length > 0 && folded(`earlier ${name}`, `${earlier.length} earlier`, () => draw(earlier)),
    draw(all.slice(-LATEST_LINES)),
  ];
}

/**
 * @param {string} turn
 * @param {Line} line
 * @returns {HTMLElement}
 */
function line(turn, { role, tool, text, files, is_error: isError, written }) {
  return el(
    `div.line.${isError ? "bad" : role}`,
    el("header", role, tool && el("strong", tool)),
    text && (role === "call" ? json("pre", text) : paragraphs("pre", text)),
    attachments(turn, files),
    written && el("footer", "A provider would reject what the model wrote, which was not sent: ", json("code", written)),
  );
}
