// Addresses, such as `#turn?turn=invoices%2F7&step=4`. The API takes the same parameters.
import { el, set } from "./dom.js";

/** @typedef {Record<string, string | number | null | undefined>} Params */

/** @returns {{view: string, params: Record<string, string>}} */
export function here() {
  const [view, ...search] = location.hash.slice(1).split("?");
  return { view: view || "turns", params: Object.fromEntries(new URLSearchParams(search.join("?"))) };
}

/**
 * @param {string} path
 * @param {Params} params
 * @returns {string}
 */
export function address(path, params) {
  const given = Object.entries(params).filter(([, value]) => value != null);
  const search = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return search ? `${path}?${search}` : path;
}

/**
 * Changes the address of the present page, and adds nothing for Back to go through.
 * @param {Params} params
 * @returns {void}
 */
export function rewrite(params) {
  history.replaceState(history.state, "", address(`#${here().view}`, params));
}

/**
 * @param {string} view
 * @param {Params} params
 * @param {...import("./dom.js").Child} children
 * @returns {HTMLElement}
 */
export function link(view, params, ...children) {
  return set(el("a", children), { href: address(`#${view}`, params) });
}
