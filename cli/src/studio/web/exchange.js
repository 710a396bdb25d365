// What a turn was asked, and what it said. Its own page and its conversation both show these.
import { badge, el } from "./dom.js";
import { said } from "./parts.js";
import { fields, paragraphs } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {object} Exchange
 * @property {import("./turns.js").Summary} summary
 * @property {import("./parts.js").Said | null} input
 * @property {string[]} texts What the model said in words, in order.
 * @property {string | null} finish How the last reply ended.
 * @property {string | null} no_reply Why the last request left no reply.
 * @property {import("./text.js").Field[] | null} delivered
 * @property {import("./calls.js").Call[]} actions
 * @property {number} calls How many it made, which may be more than are in `actions`.
 */

export const NOT_STORED = "Not stored.";

/**
 * @param {import("./turns.js").Summary} summary
 * @returns {boolean} Whether it is a model request of which only the attempts were stored.
 */
export function lacksContent({ relayed }) {
  return relayed?.has_content === false;
}

/**
 * @param {Exchange} exchange
 * @returns {Child}
 */
export function input({ summary, input }) {
  if (lacksContent(summary)) return el("p.muted", NOT_STORED);
  return input && said(summary.turn, input);
}

/**
 * @param {Exchange} exchange
 * @returns {Child}
 */
export function reply(exchange) {
  const { texts, finish, no_reply: noReply, delivered } = exchange;
  if (!texts.length && !noReply && !delivered) return el("p.muted", silence(exchange));
  return [
    texts.map((text) => paragraphs("p.prose", text)),
    finish === "length" && badge("cut off by the output limit", "warn"),
    noReply && paragraphs("p.failure", noReply),
    delivered && [el("h3", "Deliverable"), fields(delivered)],
  ];
}

/**
 * @param {Exchange} exchange
 * @returns {string}
 */
function silence({ summary, calls }) {
  if (lacksContent(summary)) return NOT_STORED;
  if (calls) return "The model made calls, and wrote no text.";
  if (summary.activity === "live") return "No reply yet. A reply is stored once it is complete.";
  return "No reply is in the record.";
}
