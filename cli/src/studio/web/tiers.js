// Each chain's charts, from the turns of a period.
import { get } from "./api.js";
import { el, heading } from "./dom.js";
import { figures } from "./figures.js";
import { counted } from "./format.js";
import { keyed } from "./morph.js";
import { leftOut, noTurnsYet, notice } from "./notices.js";
import { choices } from "./parts.js";
import { trendCards } from "./trend.js";

/**
 * @typedef {object} Chain
 * @property {string} id
 * @property {number} turns
 * @property {import("./figures.js").Report} report
 * @property {import("./trend.js").Trend} trend
 * @typedef {{turns: number, is_cut: boolean, chains: Chain[], unreadable: string[]}} Figures
 */

const PERIODS = new Map([
  ["latest", "Latest 500 turns"],
  ["hour", "Last hour"],
  ["day", "24 hours"],
  ["week", "7 days"],
  ["month", "30 days"],
]);

/**
 * @param {Record<string, string>} params
 * @returns {import("./live.js").Page}
 */
export function tiersPage({ period = "latest" }) {
  /** @type {Figures} */
  let data;
  return {
    everyMs: () => 10_000,
    title: () => (period === "latest" ? "Tiers" : `${PERIODS.get(period) ?? period} · Tiers`),
    async load(signal) {
      data = await get("tiers", { period }, signal);
    },
    draw() {
      const { turns, is_cut: isCut, chains, unreadable } = data;
      const source = isCut
        ? `This period has too many turns, so these figures are from its newest ${counted(turns, "turn")}.`
        : `From ${counted(turns, "turn")}.`;
      const periods = [...PERIODS].map(([name, label]) => [label, { period: name }, name === period]);
      const nothing = period === "latest" ? noTurnsYet() : notice("No turn began in this period");
      return [
        el(
          "div.toolbar",
          heading("Tiers", `${source} Times are of the requests that succeeded.`),
          choices("tiers", periods),
        ),
        chains.length ? chains.map(chain) : nothing,
        leftOut(unreadable),
      ];
    },
  };
}

/**
 * @param {Chain} chain
 * @returns {HTMLElement}
 */
function chain({ id, turns, report, trend }) {
  const title = el("h2.chain-name", "Chain ", el("bdi", id), " ", el("span.muted", counted(turns, "turn")));
  if (!report.tiers.length) return keyed(id, el("section.chain", title, el("p.muted", "No request has ended yet.")));
  const [overview, ...charts] = figures(report);
  return keyed(id, el("section.chain", title, overview, trendCards(trend), charts));
}
