// Addresses, such as `#turn?turn=invoices%2F7&step=4`, and the API that takes the same parameters.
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
 * @param {string} view
 * @param {Params} params
 * @param {...import("./dom.js").Child} children
 * @returns {HTMLElement}
 */
export function link(view, params, ...children) {
  return set(el("a", children), { href: address(`#${view}`, params) });
}

/**
 * The links to a list's first and next pages.
 * @param {string | null} next
 * @returns {HTMLElement}
 */
export function pager(next) {
  const { view, params } = here();
  const newest = params.before && link(view, { ...params, before: null }, "← Newest");
  return el("nav.pager", newest, next && link(view, { ...params, before: next }, "Older →"));
}

/**
 * Never fails: whatever goes wrong comes back as `{problem, message}`.
 * @param {string} name
 * @param {Params} [params]
 * @returns {Promise<any>}
 */
export async function api(name, params = {}) {
  try {
    const response = await fetch(address(`api/${name}`, params));
    const isJson = response.headers.get("content-type") === "application/json";
    return isJson ? await response.json() : { problem: "not-found", message: await response.text() };
  } catch {
    return { problem: "offline", message: "The command that served this page has stopped." };
  }
}
