// The turns of a conversation, to read from the first to the last.
import { get } from "./api.js";
import { callFlags, callLine, stateBadge } from "./calls.js";
import { card, el, heading, set } from "./dom.js";
import { input, reply } from "./exchange.js";
import { counted, moment } from "./format.js";
import { keyed } from "./morph.js";
import { leftOut } from "./notices.js";
import { link } from "./route.js";
import { paragraphs, phrase } from "./text.js";
import { flags, statusBadge } from "./turns.js";

/**
 * @typedef {import("./exchange.js").Exchange} Exchange
 * @typedef {object} Conversation
 * @property {Exchange[]} rows
 * @property {number} first How many turns come before these.
 * @property {number} turns
 * @property {string | null} earlier A turn on the page before.
 * @property {string | null} later A turn on the next page.
 * @property {string[]} unreadable
 */

/**
 * @param {import("./route.js").Params} params
 * @returns {import("./live.js").Page}
 */
export function conversationPage(params) {
  /** @type {Conversation | undefined} */
  let data;
  return {
    everyMs: () => 3000,
    title: () => ["Conversation", data?.rows[0]?.summary.title].filter(Boolean).join(" · "),
    async load(signal) {
      data = await get("conversation", params, signal);
    },
    draw() {
      const { rows, first, turns, earlier, later, unreadable } = data;
      const cards = rows.map((row, at) => {
        const before = at ? rows[at - 1].summary.turn : earlier;
        const ariaCurrent = row.summary.turn === params.turn ? "true" : null;
        return keyed(row.summary.turn, set(exchange(row, first + at + 1, before), { ariaCurrent }));
      });
      return el(
        "div.conversation",
        heading("Conversation", `${counted(turns, "turn")}, oldest first.`),
        earlier && keyed("earlier", el("nav.pager", link("conversation", { turn: earlier }, "← Earlier"))),
        cards,
        later && keyed("later", el("nav.pager", link("conversation", { turn: later }, "Later →"))),
        leftOut(unreadable),
      );
    },
    reveal() {
      if (data.rows[0]?.summary.turn !== params.turn) document.querySelector(".card[aria-current]")?.scrollIntoView();
    },
  };
}

/**
 * @param {Exchange} row
 * @param {number} number
 * @param {string | null} before The turn above it.
 * @returns {HTMLElement}
 */
function exchange(row, number, before) {
  const { summary, actions, calls } = row;
  const { turn, parent, actor, agent, error } = summary;
  const lines = actions.map((action) => {
    const line = link("turn", { turn, call: action.call }, stateBadge(action), callLine(action), callFlags(action));
    return keyed(action.call, set(line, { className: "action" }));
  });
  const isFork = before && parent && parent !== before;
  return card(
    [link("turn", { turn }, `Turn ${number}`), " ", statusBadge(summary), " ", flags(summary)],
    moment(summary.began),
    isFork && el("p.fork.muted", "It carries on ", link("turn", { turn: parent }, "another turn"), " than the one above."),
    el("div.asked.padded", phrase("h3", actor ?? "user"), input(row)),
    el("div.calls", lines),
    calls > lines.length && el("p.nothing", link("turn", { turn }, `${calls - lines.length} more calls`)),
    el(
      "div.answered.padded",
      phrase("h3", agent ?? "model"),
      reply(row),
      error && !row.no_reply && paragraphs("p.failure", error.message),
    ),
  );
}
