// The tiers' charts, from the latest turns.
import { heading } from "./dom.js";
import { figures } from "./figures.js";
import { counted } from "./format.js";
import { noTurnsYet } from "./notices.js";

/**
 * @param {{turns: number, report: import("./figures.js").Report}} data
 * @returns {HTMLElement[]}
 */
export function tiers({ turns, report }) {
  if (!turns) return [noTurnsYet()];
  return [
    heading("Tiers", `From the latest ${counted(turns, "turn")}. Times are of the requests that succeeded.`),
    ...figures(report),
  ];
}
