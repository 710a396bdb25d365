// Asking the server.
import { address } from "./route.js";

/** Why there is no answer. `kind` is the server's word for that, or `offline`. */
export class Problem extends Error {
  /**
   * @param {string} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/**
 * @template Answer
 * @param {string} name
 * @param {import("./route.js").Params} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer>}
 */
export function get(name, params, signal) {
  return ask(address(`api/${name}`, params), { signal });
}

/**
 * @param {string} name
 * @param {object} body
 * @returns {Promise<void>}
 */
export async function post(name, body) {
  const headers = { "content-type": "application/json" };
  await ask(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
}

/**
 * Gives `null` in place of the answer that there is no such thing.
 * @template Answer
 * @param {Promise<Answer>} asking
 * @returns {Promise<Answer | null>}
 */
export async function unlessAbsent(asking) {
  try {
    return await asking;
  } catch (error) {
    if (error instanceof Problem && error.kind === "not-found") return null;
    throw error;
  }
}

/**
 * @template Answer
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<Answer>}
 */
async function ask(url, options) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    options.signal?.throwIfAborted();
    throw new Problem("offline", "The command that served this page has stopped.");
  }
  if (response.headers.get("content-type") !== "application/json") throw new Problem("bad-request", text);
  const answer = JSON.parse(text);
  if (!response.ok) throw new Problem(answer.problem, answer.message);
  return answer;
}
