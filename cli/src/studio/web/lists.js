// What the lists share: rows that are links, the search box and the pager.
import { el, set, table } from "./dom.js";
import { UNKNOWN } from "./format.js";
import { keyed } from "./morph.js";
import { link } from "./route.js";

/** @typedef {import("./route.js").Params} Params */

const TYPING_PAUSE_MS = 250;

/** @type {number | undefined} */
let typing;

/**
 * A table in which a click on a row follows the row's first link, unless it was to select text.
 * @template Row
 * @param {[title: string, cell: (row: Row) => import("./dom.js").Child, style?: string][]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @returns {HTMLElement}
 */
export function linkedTable(columns, rows, keyOf) {
  /** @type {(event: MouseEvent) => void} */
  const onclick = ({ target, currentTarget: row }) => {
    if (!target.closest("a") && getSelection().isCollapsed) row.querySelector("a").click();
  };
  const element = table(columns, rows);
  element.querySelectorAll("tbody tr").forEach((row, at) => keyed(keyOf(rows[at]), set(row, { onclick })));
  for (const cell of element.querySelectorAll("td")) cell.classList.toggle("blank", cell.textContent === UNKNOWN);
  return el("section.linked.card", element);
}

/**
 * @param {string} sought
 * @param {(sought: string) => void} onSearch Called at Enter, and when the typing pauses.
 * @returns {HTMLElement}
 */
export function searchBox(sought, onSearch) {
  /** @type {(box: HTMLInputElement, afterMs: number) => void} */
  const search = (box, afterMs) => {
    clearTimeout(typing);
    typing = setTimeout(() => box.isConnected && onSearch(box.value), afterMs);
  };
  return set(el("input.search"), {
    type: "search",
    defaultValue: sought,
    dir: "auto",
    placeholder: "Search by id, actor or words",
    ariaLabel: "Search by id, actor or words of the input",
    oninput: (/** @type {InputEvent} */ event) => search(event.currentTarget, TYPING_PAUSE_MS),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Enter") search(event.currentTarget, 0);
    },
  });
}

/**
 * The links to a list's first and next pages.
 * @param {string} view
 * @param {Params} first The parameters of the first page.
 * @param {Params} present
 * @param {string | null} next Where the next page begins.
 * @returns {HTMLElement}
 */
export function pager(view, first, present, next) {
  return el(
    "nav.pager",
    present.before && keyed("newest", link(view, first, "← Newest")),
    next && keyed("older", link(view, { ...first, before: next }, "Older →")),
  );
}
