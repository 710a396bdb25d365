// Tool calls: the decision log, and the calls that wait for a person.
import { badge, card, el, heading, table } from "./dom.js";
import { UNKNOWN, moment } from "./format.js";
import { notice } from "./notices.js";
import { link, pager } from "./route.js";

/**
 * @typedef {{rows: (Action & {turn: string, at: number | null})[], next: string | null}} Page
 * @typedef {object} Action
 * @property {string} call
 * @property {string} tool
 * @property {string | null} effect
 * @property {string} arguments
 * @property {string} outcome
 * @property {string} tier
 * @property {string} [cause]
 * @property {string} [actor]
 * @property {string | null} [result]
 * @property {number} [expires_at]
 * @property {boolean} [supplied]
 * @property {{approved: boolean, by: string, reason: string | null}} [decision]
 */

const TONES = { ran: "good", held: "warn", queued: "plain" };

/**
 * @param {Page} page
 * @returns {HTMLElement[]}
 */
export function decisions({ rows, next }) {
  const log = table(
    [
      ["Outcome", (row) => outcomeBadge(row)],
      ["Call", (row) => link("turn", { turn: row.turn, call: row.call }, callLine(row)), "main"],
      ["Effect", (row) => row.effect ?? UNKNOWN],
      ["For", (row) => row.actor ?? UNKNOWN],
      ["Proposed by", (row) => row.tier],
      ["Decision", (row) => verdict(row) ?? UNKNOWN],
      ["When", (row) => moment(row.at), "number"],
    ],
    rows,
  );
  return [
    heading(
      "Decisions",
      "Every call that is not a read: what changed or was refused, for whom, and who agreed.",
    ),
    rows.length ? el("section.card.linked", log) : notice("These turns made no such calls"),
    pager(next),
  ];
}

/**
 * @param {Page} page
 * @returns {HTMLElement[]}
 */
export function approvals({ rows, next }) {
  const cards = rows.map((row) => {
    const ids = `${shellWord(row.turn)} ${shellWord(row.call)}`;
    const decide = `tierline approve ${ids}\ntierline deny ${ids} --reason '…'`;
    const commands = el("pre", row.supplied ? `tierline supply ${ids} --result '…'` : decide);
    const origin = [
      `held ${moment(row.at)} · `,
      link("turn", { turn: row.turn, call: row.call }, "Open the turn"),
    ];
    return card(row.tool, origin, el("div.padded", actionDetail(row), el("h3", "To decide"), commands));
  });
  return [
    heading(
      "Approvals",
      "The calls that wait for a person. Studio only reads, so decide with the command or your application.",
    ),
    ...(cards.length ? cards : [notice("Nothing is waiting")]),
    pager(next),
  ];
}

/**
 * @param {Action} action
 * @returns {HTMLElement}
 */
export function outcomeBadge({ outcome, cause }) {
  return badge(cause ? `${outcome}: ${cause}` : outcome, TONES[outcome] ?? "bad");
}

/**
 * @param {Action} action
 * @returns {HTMLElement}
 */
export function callLine(action) {
  return el("code.clip", el("strong", action.tool), " ", el("span.muted", action.arguments));
}

/**
 * @param {Action} action
 * @returns {import("./dom.js").Child}
 */
export function actionDetail(action) {
  const hasExpired = action.outcome === "held" && action.expires_at <= Date.now();
  return [
    facts([
      ["Outcome", outcomeBadge(action)],
      ["Effect", action.effect ?? "no such tool"],
      ["Proposed by", action.tier],
      ["For", action.actor],
      ["Decision", verdict(action)],
      [hasExpired ? "Expired" : "Expires", action.expires_at && moment(action.expires_at)],
    ]),
    el("h3", "Arguments"),
    el("pre", action.arguments),
    action.result != null && [el("h3", "Result"), el("pre", action.result)],
  ];
}

/**
 * Labelled values, less those that are missing.
 * @param {[label: string, value: import("./dom.js").Child][]} entries
 * @returns {HTMLElement}
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value != null);
  return el(
    "dl.facts",
    known.map(([label, value]) => el("div", el("dt", label), el("dd", value))),
  );
}

/**
 * @param {Action} action
 * @returns {string | undefined}
 */
function verdict({ decision }) {
  if (!decision) return undefined;
  const why = decision.reason ? `: ${decision.reason}` : "";
  return `${decision.approved ? "approved" : "denied"} by ${decision.by}${why}`;
}

/**
 * A turn's id is chosen by its caller, and this text is made to be pasted into a shell.
 * @param {string} word
 * @returns {string}
 */
function shellWord(word) {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
