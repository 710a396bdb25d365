// Numbers and times in words. What is unknown is shown as unknown, never as zero.

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = "–";

/**
 * @param {Figure} ms
 * @returns {string}
 */
export function duration(ms) {
  if (ms == null) return UNKNOWN;
  if (ms < 999.5) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toPrecision(3))} s`;
  if (ms < 7_200_000) return `${Number((ms / 60_000).toFixed(1))} min`;
  return `${Number((ms / 3_600_000).toFixed(1))} h`;
}

/**
 * @param {Figure} number
 * @returns {string}
 */
export function count(number) {
  return number == null ? UNKNOWN : Math.round(number).toLocaleString("en");
}

/**
 * @param {number} number
 * @param {string} noun
 * @returns {string}
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {Figure} usd
 * @returns {string}
 */
export function dollars(usd) {
  return usd == null ? UNKNOWN : `$${usd.toFixed(usd < 0.01 ? 5 : 3)}`;
}

/**
 * A cost of which a part may have no price.
 * @param {{cost: Figure, unpriced?: number}} spending
 * @returns {string}
 */
export function knownCost({ cost, unpriced }) {
  if (!unpriced) return dollars(cost);
  return cost == null ? "no price" : `${dollars(cost)} + ${count(unpriced)} unpriced`;
}

/**
 * @param {Record<string, Figure>} usage
 * @returns {string}
 */
export function tokens({ input_tokens: input, output_tokens: output }) {
  return input == null && output == null ? UNKNOWN : `${count(input)} in · ${count(output)} out`;
}

/**
 * @param {Figure} unixMillis
 * @returns {string}
 */
export function moment(unixMillis) {
  if (unixMillis == null) return UNKNOWN;
  /** @type {Intl.DateTimeFormatOptions} */
  const style = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  return new Date(unixMillis).toLocaleString(undefined, { ...style, hourCycle: "h23" });
}
