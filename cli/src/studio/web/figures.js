// A report on tiers, as Studio and `tierline bench --html` both show it.
import { boxPlot, shareBars, stackedBars } from "./charts.js";
import { card, el, table } from "./dom.js";
import { UNKNOWN, count, duration, knownCost } from "./format.js";

/**
 * @typedef {import("./charts.js").Latency} Latency
 * @typedef {{first_output_timeout: string, attempt_timeout: string}} Timeouts
 * @typedef {{tiers: Tier[], suggested: Timeouts | null}} Report
 * @typedef {Record<"turns" | "completed" | "first_tries" | "delivered_first_try" | Slips, number>} Conduct
 * @typedef {"recovery_rounds" | "invalid_arguments" | "unknown_tools"} Slips
 * @typedef {object} Tier
 * @property {string} id
 * @property {number} requests
 * @property {number} errors
 * @property {number} skipped
 * @property {{reason: string, count: number, message: string}[]} failures
 * @property {Latency} first_output_ms
 * @property {Latency} total_ms
 * @property {number | null} tokens_per_second
 * @property {number | null} cost
 * @property {number} [unpriced] How many requests `cost` leaves out.
 * @property {Conduct | null} conduct
 * @property {string | null} caveat
 */

/**
 * @param {Report} report
 * @returns {HTMLElement[]}
 */
export function figures({ tiers, suggested }) {
  const firstOutput = boxPlot(tiers.map((tier) => ({ name: tier.id, latency: tier.first_output_ms })));
  const total = boxPlot(tiers.map((tier) => ({ name: tier.id, latency: tier.total_ms })));
  return [
    el("section.card", overview(tiers)),
    el("div.pair", card("Time to first output", "median", firstOutput), card("Total time", "median", total)),
    el(
      "div.pair",
      card("Failures and skips", "by reason", failures(tiers)),
      card("Delivered at the first try", "", firstTries(tiers)),
    ),
    el(
      "div.pair",
      card("Suggested timeouts", "3 × the slowest p99", advice(tiers, suggested)),
      card("Conduct in turns", "", conduct(tiers)),
    ),
  ];
}

/**
 * @param {Tier[]} tiers
 * @returns {HTMLElement}
 */
function overview(tiers) {
  return table(
    [
      ["Tier", (tier) => el("strong", tier.id)],
      ["Requests", (tier) => count(tier.requests), "number"],
      ["Errors", (tier) => count(tier.errors), "number"],
      ["Skipped", (tier) => count(tier.skipped), "number"],
      ["First output p50 / p95 / p99", (tier) => percentiles(tier.first_output_ms), "number"],
      ["Total p50 / p95 / p99", (tier) => percentiles(tier.total_ms), "number"],
      ["Tokens/s", (tier) => count(tier.tokens_per_second), "number"],
      ["Cost", knownCost, "number"],
    ],
    tiers,
  );
}

/**
 * @param {Latency} latency
 * @returns {string}
 */
function percentiles({ p50, p95, p99 }) {
  return p50 == null ? UNKNOWN : [p50, p95, p99].map(duration).join(" / ");
}

/**
 * @param {Tier[]} tiers
 * @returns {HTMLElement | HTMLElement[]}
 */
function failures(tiers) {
  const all = tiers.flatMap((tier) => tier.failures.map((failure) => ({ tier: tier.id, ...failure })));
  if (!all.length) return el("p.nothing", "No tier failed or was skipped.");
  const rows = tiers.map((tier) => ({ name: tier.id, parts: tier.failures }));
  const examples = all.map(({ tier, count, reason, message }) =>
    el("li", el("strong", `${tier}: ${count} × ${reason}`), ` ${message}`),
  );
  return [stackedBars(rows), el("ul.remarks", examples)];
}

/**
 * @param {Tier[]} tiers
 * @returns {HTMLElement}
 */
function firstTries(tiers) {
  const rows = tiers
    .filter((tier) => tier.conduct?.first_tries)
    .map(({ id, conduct }) => ({ name: id, part: conduct.delivered_first_try, whole: conduct.first_tries }));
  return rows.length ? shareBars(rows) : el("p.nothing", "No deliverable was asked for and answered.");
}

/**
 * @param {Tier[]} tiers
 * @returns {HTMLElement}
 */
function conduct(tiers) {
  const rows = tiers.filter((tier) => tier.conduct).map(({ id, conduct }) => ({ id, ...conduct }));
  if (!rows.length)
    return el("p.nothing", "No turn was run. Add --prompts to replay some through the agent.");
  return table(
    [
      ["Tier", (row) => row.id],
      ["Completed", (row) => `${row.completed} of ${row.turns}`, "number"],
      ["Recovery rounds", (row) => row.recovery_rounds, "number"],
      ["Invalid arguments", (row) => row.invalid_arguments, "number"],
      ["Unknown tools", (row) => row.unknown_tools, "number"],
    ],
    rows,
  );
}

/**
 * @param {Tier[]} tiers
 * @param {Timeouts | null} suggested
 * @returns {HTMLElement[]}
 */
function advice(tiers, suggested) {
  const caveats = tiers
    .filter((tier) => tier.caveat)
    .map((tier) => el("li", el("strong", `${tier.id}:`), ` ${tier.caveat}`));
  const keys = Object.entries(suggested ?? {}).map(([key, value]) => `\n${key} = "${value}"`);
  return [
    suggested
      ? el("div.padded", el("pre", "[chain]", keys))
      : el("p.nothing", "This sample cannot support a suggestion."),
    el("ul.remarks", caveats),
  ];
}
