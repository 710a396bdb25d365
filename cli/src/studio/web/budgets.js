// The file's budgets, and what each has spent.
import { get } from "./api.js";
import { badge, card, el, heading, place } from "./dom.js";
import { count, dollars } from "./format.js";
import { keyed } from "./morph.js";
import { notice } from "./notices.js";

/**
 * @typedef {object} Budget
 * @property {string} id
 * @property {string | null} period
 * @property {number | null} max_cost
 * @property {number | null} max_tokens
 * @property {number} spent_cost
 * @property {number} spent_tokens
 */

const PERIODS = { day: "today, in UTC", month: "this month, in UTC" };
const NEARLY_SPENT = 0.8;

/** @returns {import("./live.js").Page} */
export function budgetsPage() {
  /** @type {{file: string, rows: Budget[] | null}} */
  let data;
  return {
    everyMs: () => 3000,
    title: () => "Budgets",
    async load(signal) {
      data = await get("budgets", {}, signal);
    },
    draw() {
      const { file, rows } = data;
      const why = rows
        ? `${file} has no [[budget]].`
        : `Their limits are in the configuration file, and there is no ${file}. Name yours with --config.`;
      return [
        heading("Budgets", "What each named budget has spent, in all processes that share the store."),
        rows?.length ? el("div.pair", rows.map(budget)) : notice("No budgets", el("p", why)),
      ];
    },
  };
}

/**
 * @param {Budget} budget
 * @returns {HTMLElement}
 */
function budget({ id, period, max_cost: maxCost, max_tokens: maxTokens, spent_cost: cost, spent_tokens: tokens }) {
  const isUsedUp = cost >= (maxCost ?? Infinity) || tokens >= (maxTokens ?? Infinity);
  const meters = el("div.padded", meter("Cost", cost, maxCost, dollars), meter("Tokens", tokens, maxTokens, count));
  const title = [el("bdi", id), " ", isUsedUp && badge("used up", "bad")];
  return keyed(id, card(title, PERIODS[period] ?? "in all", meters));
}

/**
 * @param {string} name
 * @param {number} spent
 * @param {number | null} limit
 * @param {(amount: number) => string} format
 * @returns {HTMLElement}
 */
function meter(name, spent, limit, format) {
  if (limit === null) return el("div.meter", el("span", name), el("span.number", `${format(spent)}, with no limit`));
  const share = spent >= limit ? 1 : spent / limit;
  let tone = "good";
  if (share >= NEARLY_SPENT) tone = share === 1 ? "bad" : "warn";
  return el(
    "div.meter",
    el("span", name),
    el("span.number", `${format(spent)} of ${format(limit)}`),
    el("div.track", place(el("i.fill.rest"), 0, 1), place(el(`i.fill.${tone}`), 0, share)),
  );
}
