// A tool call, on one line and in full.
import { badge, el } from "./dom.js";
import { moment } from "./format.js";
import { attachments, facts } from "./parts.js";
import { link } from "./route.js";
import { fields, json, paragraphs, phrase } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./text.js").Field} Field
 * @typedef {"queued" | "held" | "ran" | "failed" | "refused" | "denied" | "unknown"} Outcome
 *
 * @typedef {object} Call
 * @property {string} turn
 * @property {string} call
 * @property {string} tool
 * @property {string} arguments Their start, on one line. A `FullCall` has all of them.
 * @property {string | null} effect
 * @property {Outcome | "running" | "interrupted" | "expired" | "sent"} state
 * @property {string | null} cause
 * @property {string} tier
 * @property {string | null} actor
 * @property {{approved: boolean, edited: boolean, by: string, reason: string | null} | null} decision
 * @property {boolean} edited
 * @property {boolean} supplied
 * @property {boolean} draft
 * @property {string | null} child
 * @property {number | null} expires_at
 * @property {number} at
 *
 * @typedef {object} Contents
 * @property {Field[] | null} fields It is null for arguments that are not JSON.
 * @property {Field[] | null} proposed
 * @property {string | null} result
 * @property {import("./parts.js").File[]} files
 *
 * @typedef {Call & Contents} FullCall
 */

const TONES = { ran: "good", held: "warn", queued: "plain", sent: "plain", running: "accent" };
const WARNINGS = {
  unknown:
    "This write started, and nothing says whether it took effect. Check the system that it writes to " +
    "before you do it again.",
  interrupted: "The turn's owner stopped before this read ended. It runs again when the turn goes on.",
  expired: "Nobody approved this call in time, so it will not run.",
};

/**
 * @param {Call} call
 * @returns {string}
 */
export function keyOfCall({ turn, call }) {
  return `${call} ${turn}`;
}

/**
 * @param {Call} call
 * @returns {HTMLElement}
 */
export function stateBadge({ state, cause, supplied }) {
  if (supplied && state === "ran") return badge("supplied", "good");
  return badge(cause ? `${state}: ${cause}` : state, TONES[state] ?? "bad");
}

/**
 * @param {Call} call
 * @returns {HTMLElement}
 */
export function callLine(call) {
  return el("code.clip", el("strong", el("bdi", call.tool)), " ", json("span.muted", call.arguments));
}

/**
 * @param {Call} call
 * @returns {HTMLElement}
 */
export function callFlags({ edited, draft, child }) {
  return el("span.badges", edited && badge("edited", "accent"), draft && badge("draft"), child && badge("sub-agent"));
}

/**
 * @param {FullCall} call
 * @returns {Child}
 */
export function callDetail(call) {
  const { turn, state, child, expires_at: expiry, proposed, result, files } = call;
  const isHeld = state === "held" || state === "expired";
  return [
    facts([
      ["Outcome", stateBadge(call)],
      ["Effect", state === "sent" ? "up to the client" : (call.effect ?? "no such tool")],
      ["Proposed by", call.tier],
      ["For", call.actor && phrase("bdi", call.actor)],
      ["Decision", verdict(call)],
      ["Result from", call.supplied && "the caller"],
      ["Held as", call.draft && "a draft"],
      ["Sub-agent", child && link("turn", { turn: child }, "Open its turn")],
      [state === "expired" ? "Expired" : "Expires", isHeld && expiry && moment(expiry)],
    ]),
    WARNINGS[state] && el("p.failure", WARNINGS[state]),
    state === "held" && el("p.onward", link("approvals", { turn }, "Open it in Approvals")),
    el("section.arguments", el("h3", proposed ? "Arguments, as edited" : "Arguments"), callArguments(call)),
    proposed && el("section.proposed", el("h3", "The model proposed"), fields(proposed)),
    result != null &&
      el("section.result", el("h3", "Result"), result && paragraphs("pre", result), attachments(turn, files)),
  ];
}

/**
 * @param {FullCall} call
 * @returns {Child}
 */
export function callArguments(call) {
  if (call.fields) return fields(call.fields);
  return [el("p.muted", "They are not JSON. The model wrote:"), json("pre", call.arguments)];
}

/**
 * @param {Call} call
 * @returns {Child}
 */
export function verdict({ decision }) {
  if (!decision) return null;
  const { approved, edited, by, reason } = decision;
  const approval = edited ? "edited and approved" : "approved";
  return [`${approved ? approval : "denied"} by `, phrase("bdi", by), reason && [": ", phrase("bdi", reason)]];
}
