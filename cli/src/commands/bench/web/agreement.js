// How far each tier agreed with the stored turns, beside what it took in time and money.
import { card, el, place } from "../../../studio/web/dom.js";
import { UNKNOWN, count, counted, dollars, duration } from "../../../studio/web/format.js";

/**
 * @typedef {import("../../../studio/web/charts.js").Latency} Latency
 * @typedef {import("../../../studio/web/dom.js").Child} Child
 * @typedef {import("../../../studio/web/figures.js").Tier & {replay: Agreement}} Tier
 * @typedef {import("../../../studio/web/figures.js").Report & {tiers: Tier[], replay?: Traffic}} Report
 */

/**
 * @typedef {object} Agreement
 * @property {number} turns
 * @property {number} same_calls
 * @property {number} same_deliverable
 * @property {number} failed
 * @property {string[]} diverged
 * @property {Latency} turn_ms
 */

/**
 * @typedef {object} Traffic
 * @property {number} turns
 * @property {number} failed
 * @property {Latency} turn_ms
 * @property {number | null} cost
 * @property {{turn: string, message: string}[]} left_out
 */

/**
 * A tier, or the stored turns themselves, which have no agreement.
 * @typedef {object} Row
 * @property {string} name
 * @property {Agreement | null} agreement
 * @property {number} failed
 * @property {Latency} time
 * @property {number | null} cost For one turn.
 */

/**
 * @param {Tier[]} tiers
 * @param {Traffic} traffic
 * @param {string[]} caveats
 * @returns {HTMLElement}
 */
export function agreementCard(tiers, traffic, caveats) {
  const rows = [
    toRow("As recorded", null, traffic, traffic.cost),
    ...tiers.map((tier) => toRow(tier.id, tier.replay, tier.replay, tier.cost)),
  ];
  const slowest = Math.max(...rows.map((row) => row.time.p50 ?? 0));
  const dearest = Math.max(...rows.map((row) => row.cost ?? 0));
  /** @type {[title: string, cell: (row: Row) => Child][]} */
  const columns = [
    ["Same calls", ({ agreement }) => agreement && shareMeter(agreement.same_calls, agreement.turns)],
    ["Same deliverable", ({ agreement }) => agreement && shareMeter(agreement.same_deliverable, agreement.turns)],
    ["Request time per turn", ({ time }) => timeMeter(time, slowest)],
    ["Cost per turn", ({ cost }) => meter(dollars(cost), "", cost ? cost / dearest : 0, "plain")],
    ["Diverged", ({ agreement }) => agreement && count(agreement.diverged.length)],
    ["Failed", ({ failed }) => el(failed ? "strong.has-failed" : "span", count(failed))],
  ];
  const head = el("tr", el("th", "Tier"), columns.map(([title]) => el("th", title)));
  const body = rows.map((row) =>
    el(
      row.agreement ? "tr" : "tr.baseline",
      el("td", el("strong", row.name)),
      columns.map(([title, cell]) => labelledCell(title, cell(row))),
    ),
  );
  return card(
    "Agreement with the record",
    counted(traffic.turns, "turn"),
    el("table.agreement", el("thead", head), el("tbody", body)),
    caveats.length > 0 && el("ul.caveats", caveats.map((caveat) => el("li", caveat))),
  );
}

/**
 * @param {Traffic} traffic
 * @returns {HTMLElement[]}
 */
export function leftOutCards({ left_out: leftOut }) {
  if (!leftOut.length) return [];
  const list = el("ul.left-out", leftOut.map(({ message }) => el("li", message)));
  return [card("Not replayed", counted(leftOut.length, "turn"), list)];
}

/**
 * @param {string} name
 * @param {Agreement | null} agreement
 * @param {Agreement | Traffic} turns
 * @param {number | null} cost For all the turns.
 * @returns {Row}
 */
function toRow(name, agreement, { turns, failed, turn_ms: time }, cost) {
  return { name, agreement, failed, time, cost: cost == null ? null : cost / turns };
}

/**
 * On a narrow screen the table has no head, and each cell shows its own title.
 * @param {string} title
 * @param {Child} content
 * @returns {HTMLElement}
 */
function labelledCell(title, content) {
  const cell = el("td", content);
  cell.dataset.title = title;
  return cell;
}

/**
 * @param {number} part
 * @param {number} whole
 * @returns {HTMLElement}
 */
function shareMeter(part, whole) {
  return meter(`${Math.floor((100 * part) / whole)}%`, `${count(part)} of ${count(whole)}`, part / whole, "good");
}

/**
 * @param {Latency} time
 * @param {number} slowest The longest median.
 * @returns {HTMLElement}
 */
function timeMeter({ p50, p95 }, slowest) {
  if (p50 == null) return meter(UNKNOWN, "", 0, "accent");
  return meter(duration(p50), `p95 ${duration(p95)}`, slowest ? p50 / slowest : 0, "accent");
}

/**
 * @param {string} value
 * @param {string} detail
 * @param {number} fraction How much of the bar is filled.
 * @param {"good" | "accent" | "plain"} tone
 * @returns {HTMLElement}
 */
function meter(value, detail, fraction, tone) {
  const figure = el("p", el("strong", value), el("span.muted", detail));
  return el(`div.meter.${tone}`, figure, el("div", place(el("i"), 0, fraction)));
}
