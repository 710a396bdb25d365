// The calls that wait for a person. Cards look alike, so none ever moves unless the reader asks: a
// new call waits behind a button, and one that is decided stays, with what became of it.
import { get, unlessAbsent } from "./api.js";
import { callArguments, keyOfCall, stateBadge, verdict } from "./calls.js";
import { Forms } from "./decide.js";
import { badge, card, el, heading, set } from "./dom.js";
import { moment } from "./format.js";
import { pager, searchBox } from "./lists.js";
import { refresh, server } from "./live.js";
import { keyed } from "./morph.js";
import { leftOut, notice } from "./notices.js";
import { command, facts } from "./parts.js";
import { link, rewrite } from "./route.js";
import { SteadyList } from "./steady.js";
import { phrase } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./calls.js").FullCall} FullCall
 * @typedef {object} Asking
 * @property {string | null} agent
 * @property {string | null} title Of its turn.
 * @property {string | null} asked_by The child turn whose call it is.
 * @property {string[]} commands
 * @typedef {FullCall & Asking} Held
 */

/**
 * @param {import("./route.js").Params} params
 * @returns {import("./live.js").Page}
 */
export function approvalsPage(params) {
  /** @type {SteadyList<Held>} */
  const list = new SteadyList(keyOfCall);
  /**
   * How the cards stand that are no longer listed. It is `null` for one whose turn was erased.
   * @type {Map<string, FullCall | null>}
   */
  let departed = new Map();
  const forms = new Forms();
  let listed = params;

  /**
   * @param {string} sought
   * @returns {void}
   */
  function search(sought) {
    params = { search: sought || null };
    rewrite(params);
    refresh();
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<void>}
   */
  async function followDeparted(signal) {
    const latest = new Map();
    for (const held of list.departed()) {
      const known = departed.get(keyOfCall(held));
      const isFinal = known === null || known?.result != null;
      const asked = { turn: held.turn, call: held.call };
      latest.set(keyOfCall(held), isFinal ? known : await unlessAbsent(get("call", asked, signal)));
    }
    departed = latest;
  }

  return {
    everyMs: () => 2000,
    title: () => "Approvals",
    async load(signal) {
      const asked = params;
      list.take(await get("approvals", asked, signal), asked === listed);
      listed = asked;
      await followDeparted(signal);
    },
    draw() {
      const { rows, next, unreadable } = list.shown;
      const cards = rows.map((held) => {
        const key = keyOfCall(held);
        return keyed(key, approval(held, departed.has(key) ? departed.get(key) : held, forms));
      });
      const first = { search: params.search };
      return [
        el("div.toolbar", heading("Approvals", howToDecide()), searchBox(params.search ?? "", search)),
        cards.length ? cards : notice(listed.search ? "No waiting call matches" : "Nothing is waiting"),
        params.turn ? el("nav.pager", link("approvals", {}, "See all")) : pager("approvals", first, params, next),
        leftOut(unreadable),
        list.updateButton(),
      ];
    },
  };
}

/** @returns {Child} */
function howToDecide() {
  if (server.decider) return ["You decide as ", phrase("strong", server.decider.actor), "."];
  return ["Paste a command, or start Studio with ", el("code", "--decide"), " to decide here."];
}

/**
 * @param {Held} held As it was listed last.
 * @param {FullCall | null} now
 * @param {Forms} forms
 * @returns {HTMLElement}
 */
function approval(held, now, forms) {
  const { turn, asked_by: child } = held;
  const waits = now?.state === "held" || now?.state === "expired";
  const body = el(
    "div.padded",
    facts([
      ["Turn", link("turn", { turn, call: child ? null : held.call }, phrase("bdi", held.title || turn))],
      ["For", held.actor && phrase("bdi", held.actor)],
      ["Effect", held.effect],
      ["Proposed by", held.tier],
      ["Sub-agent", child && link("turn", { turn: child }, "Open its turn")],
      ["Held", moment(held.at)],
    ]),
    el("h3", "Arguments"),
    callArguments(held),
    set(el("p.standing.clip", standing(now)), { role: "status" }),
    forms.draw(held, waits ? now.state : "answered"),
    el(waits ? "div.commands" : "div.commands.spent", held.commands.map(command)),
  );
  const element = card(phrase("bdi", held.tool), now ? stateBadge(now) : badge("erased"), body);
  element.classList.add("approval");
  return element;
}

/**
 * @param {FullCall | null} call
 * @returns {Child}
 */
function standing(call) {
  if (!call) return "Its turn is no longer in the store.";
  const { state, supplied, draft, expires_at: expiry, result } = call;
  if (state === "expired") return `It cannot be approved: it expired on ${moment(expiry)}.`;
  if (state === "held") {
    const awaited = supplied ? "a result" : "a decision";
    return `${draft ? "This draft" : "It"} waits for ${awaited}${expiry ? ` until ${moment(expiry)}` : ""}.`;
  }
  const decided = verdict(call);
  return [decided && ["It was ", decided, ". "], result && ["Result: ", phrase("bdi", result)]];
}
