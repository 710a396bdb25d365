// The list of turns.
import { badge, el, heading, set, table } from "./dom.js";
import { UNKNOWN, counted, dollars, duration, moment, tokens } from "./format.js";
import { noTurnsYet, notice } from "./notices.js";
import { here, link, pager } from "./route.js";

/**
 * @typedef {object} Summary
 * @property {string} turn
 * @property {"running" | "paused" | "completed" | "failed"} status
 * @property {string | null} title
 * @property {string | null} agent
 * @property {string | null} chain
 * @property {string | null} actor
 * @property {string | null} parent
 * @property {string | null} tier
 * @property {number | null} began
 * @property {number} length_ms
 * @property {number} fallbacks
 * @property {number} pending
 * @property {Record<string, number | null>} usage
 * @property {number | null} cost
 * @property {{kind: string, message: string} | null} error
 */

const FILTERS = [
  ["all", "All"],
  ["failed", "Failed"],
  ["fell-back", "Fell back"],
  ["undelivered", "Undelivered"],
  ["waiting", "Waiting for a person"],
  ["running", "Running"],
];
const TONES = { completed: "good", failed: "bad", paused: "warn", running: "accent" };

/** @type {[string, (row: Summary) => import("./dom.js").Child, string?][]} */
const COLUMNS = [
  ["Status", statusBadge],
  ["Input", (row) => link("turn", { turn: row.turn }, row.title || row.turn), "main"],
  ["", flags],
  ["Agent", (row) => row.agent ?? UNKNOWN],
  ["Tier", (row) => row.tier ?? UNKNOWN],
  ["Time", (row) => duration(row.length_ms), "number"],
  ["Tokens", (row) => tokens(row.usage), "number"],
  ["Cost", (row) => dollars(row.cost), "number"],
  ["Began", (row) => moment(row.began), "number"],
];

/**
 * @param {{rows: Summary[], next: string | null, unreadable: string[]}} page
 * @returns {HTMLElement[]}
 */
export function turns({ rows, next, unreadable }) {
  const { filter = "all", before } = here().params;
  if (!rows.length && !unreadable.length && filter === "all" && !before) return [noTurnsYet()];
  const filters = FILTERS.map(([name, label]) =>
    set(link("turns", { filter: name }, label), { ariaCurrent: name === filter ? "page" : null }),
  );
  const list = rows.length ? el("section.card.linked", table(COLUMNS, rows)) : notice("No such turns");
  return [el("div.toolbar", heading("Turns"), el("nav.filters", filters)), list, pager(next)];
}

/**
 * @param {Summary} summary
 * @returns {HTMLElement}
 */
export function statusBadge({ status }) {
  return badge(status, TONES[status]);
}

/**
 * @param {Summary} summary
 * @returns {HTMLElement}
 */
export function flags({ error, fallbacks, pending }) {
  return el(
    "span.badges",
    error && badge(error.kind, "bad"),
    fallbacks > 0 && badge(counted(fallbacks, "fallback"), "warn"),
    pending > 0 && badge(`${pending} waiting`, "accent"),
  );
}
