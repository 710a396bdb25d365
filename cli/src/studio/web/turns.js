// The list of turns.
import { get } from "./api.js";
import { badge, el, heading } from "./dom.js";
import { UNKNOWN, counted, duration, knownCost, moment, tokens } from "./format.js";
import { linkedTable, pager, searchBox } from "./lists.js";
import { refresh } from "./live.js";
import { leftOut, noTurnsYet, notice } from "./notices.js";
import { choices } from "./parts.js";
import { link, rewrite } from "./route.js";
import { SteadyList, isInUse } from "./steady.js";
import { phrase } from "./text.js";

/**
 * @typedef {object} Summary
 * @property {string} turn
 * @property {"running" | "paused" | "completed" | "failed"} status
 * @property {"at-rest" | "live" | "ownerless"} activity
 * @property {string | null} title
 * @property {string | null} agent
 * @property {{api: string, route: string, has_content: boolean} | null} relayed Set for a model request.
 * @property {string | null} client
 * @property {string | null} chain
 * @property {string | null} actor
 * @property {string | null} parent
 * @property {{turn: string, call: string} | null} caller
 * @property {string | null} tier
 * @property {number} began
 * @property {number | null} changed
 * @property {number} length_ms
 * @property {number} fallbacks
 * @property {number} compactions
 * @property {number} pending How many calls are held, the expired ones included.
 * @property {number} expired
 * @property {number} unknown
 * @property {Record<string, number | null>} usage
 * @property {{cost: number | null, unpriced: number}} spending
 * @property {{kind: string, message: string} | null} error
 */

const FILTERS = new Map([
  ["all", "All"],
  ["failed", "Failed"],
  ["fell-back", "Fell back"],
  ["undelivered", "Undelivered"],
  ["waiting", "Waiting"],
  ["running", "Running"],
  ["orphaned", "No owner"],
  ["unknown", "Unknown writes"],
]);
const TONES = { completed: "good", failed: "bad", paused: "warn", running: "accent" };

/** @type {[string, (row: Summary) => import("./dom.js").Child, string?][]} */
const COLUMNS = [
  ["Status", statusBadge, "text.state"],
  ["Turn", titleAndId, "main"],
  ["Actor", (row) => phrase("bdi", row.actor ?? UNKNOWN)],
  ["Agent", (row) => row.agent ?? UNKNOWN, "text.minor"],
  ["Tier", (row) => row.tier ?? UNKNOWN],
  ["Time", timeTaken, "number"],
  ["Tokens", (row) => tokens(row.usage), "number.minor"],
  ["Cost", (row) => knownCost(row.spending), "number"],
  ["Began", (row) => moment(row.began), "number"],
];

/**
 * @param {import("./route.js").Params} params
 * @returns {import("./live.js").Page}
 */
export function turnsPage(params) {
  /** @type {SteadyList<Summary>} */
  const list = new SteadyList((row) => row.turn);
  const filter = params.filter ?? "all";
  let listed = params;

  /**
   * @param {string} sought
   * @returns {void}
   */
  function search(sought) {
    params = { filter: params.filter, search: sought || null };
    rewrite(params);
    refresh();
  }

  /** @returns {import("./dom.js").Child} */
  function rows() {
    const { rows, unreadable } = list.shown;
    if (rows.length) return linkedTable(COLUMNS, rows, list.keyOf);
    if (listed.search) {
      const how = "A search finds the start of an id, an actor's exact name, or whole words of the input.";
      return notice("No turn matches", el("p", how));
    }
    const isWholeStore = filter === "all" && !listed.before && !unreadable.length;
    return isWholeStore ? noTurnsYet() : notice("No such turns");
  }

  return {
    everyMs: () => 2000,
    title: () => [params.search, filter !== "all" && FILTERS.get(filter), "Turns"].filter(Boolean).join(" · "),
    async load(signal) {
      const asked = params;
      list.take(await get("turns", asked, signal), asked === listed && isInUse());
      listed = asked;
    },
    draw() {
      const first = { filter: params.filter, search: params.search };
      const filters = [...FILTERS].map(([name, label]) => [label, { ...first, filter: name }, name === filter]);
      return [
        el("div.toolbar", heading("Turns"), searchBox(params.search ?? "", search), choices("turns", filters)),
        rows(),
        pager("turns", first, params, list.shown.next),
        leftOut(list.shown.unreadable),
        list.updateButton(),
      ];
    },
  };
}

/**
 * @param {Summary} row
 * @returns {import("./dom.js").Child}
 */
function titleAndId(row) {
  return [
    link("turn", { turn: row.turn }, phrase("span.clip.title", row.title || "(no text)")),
    el("div.under", phrase("code.clip", row.turn), flags(row)),
  ];
}

/**
 * Nothing says how long a turn ran between its last event and the loss of its owner.
 * @param {Summary} summary
 * @returns {string}
 */
export function timeTaken({ status, activity, length_ms: length }) {
  return status === "running" && activity === "ownerless" ? UNKNOWN : duration(length);
}

/**
 * @param {Summary} summary
 * @returns {HTMLElement}
 */
export function statusBadge({ status, activity, error }) {
  if (status === "running" && activity === "ownerless") return badge("no owner", "bad");
  if (error?.kind === "cancelled") return badge("cancelled");
  return badge(status, TONES[status]);
}

/**
 * @param {Summary} summary
 * @returns {HTMLElement}
 */
export function flags(summary) {
  const { status, activity, error, fallbacks, compactions, pending, expired, unknown, caller } = summary;
  return el(
    "span.badges",
    status !== "running" && activity === "ownerless" && badge("no owner", "bad"),
    error && error.kind !== "cancelled" && badge(error.kind, "bad"),
    unknown > 0 && badge(counted(unknown, "unknown write"), "bad"),
    expired > 0 && badge(`${expired} expired`, "bad"),
    pending > expired && badge(`${pending - expired} waiting`, "accent"),
    fallbacks > 0 && badge(counted(fallbacks, "fallback"), "warn"),
    compactions > 0 && badge("made room", "warn"),
    caller && badge("sub-agent"),
    summary.relayed && badge("model request"),
  );
}
