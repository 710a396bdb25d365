// The decision log.
import { get } from "./api.js";
import { callFlags, callLine, keyOfCall, stateBadge, verdict } from "./calls.js";
import { el, heading } from "./dom.js";
import { UNKNOWN, moment } from "./format.js";
import { linkedTable, pager } from "./lists.js";
import { leftOut, notice } from "./notices.js";
import { link } from "./route.js";
import { SteadyList, isInUse } from "./steady.js";
import { phrase } from "./text.js";

/** @typedef {import("./calls.js").Call} Call */

/** @type {[string, (row: Call) => import("./dom.js").Child, string?][]} */
const COLUMNS = [
  ["Outcome", stateBadge, "text.state"],
  ["Call", callAndTurn, "main"],
  ["Effect", (row) => row.effect ?? UNKNOWN, "text.minor"],
  ["For", (row) => phrase("bdi", row.actor ?? UNKNOWN)],
  ["Proposed by", (row) => row.tier, "text.minor"],
  ["Decision", (row) => verdict(row) ?? UNKNOWN],
  ["When", (row) => moment(row.at), "number"],
];

/**
 * @param {import("./route.js").Params} params
 * @returns {import("./live.js").Page}
 */
export function decisionsPage(params) {
  /** @type {SteadyList<Call>} */
  const list = new SteadyList(keyOfCall);
  return {
    everyMs: () => 3000,
    title: () => "Decisions",
    async load(signal) {
      list.take(await get("decisions", params, signal), isInUse());
    },
    draw() {
      const { rows, next, back_to: backTo, unreadable } = list.shown;
      const nothing = next ? `No such calls back to ${moment(backTo)}` : "No such calls";
      return [
        heading("Decisions", "Every call that is not a read, with the latest change first."),
        rows.length ? linkedTable(COLUMNS, rows, keyOfCall) : notice(nothing),
        pager("decisions", {}, params, next),
        leftOut(unreadable),
        list.updateButton(),
      ];
    },
  };
}

/**
 * @param {Call} row
 * @returns {import("./dom.js").Child}
 */
function callAndTurn(row) {
  return [
    link("turn", { turn: row.turn, call: row.call }, callLine(row)),
    el("div.under", phrase("code.clip", row.turn), callFlags(row)),
  ];
}
