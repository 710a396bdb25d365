// The turns in which a tier diverged, each with the record on one side and the replay on the other.
import { badge, card, el, set } from "../../../studio/web/dom.js";
import { count, counted, duration, moment } from "../../../studio/web/format.js";

/** @typedef {import("../../../studio/web/dom.js").Child} Child */

/**
 * @typedef {object} Divergence
 * @property {string} tier
 * @property {string} turn
 * @property {number | null} began
 * @property {string | null} actor
 * @property {string} input
 * @property {number} earlier_messages
 * @property {boolean} same_calls
 * @property {boolean} same_deliverable
 * @property {Side} recorded
 * @property {Side} replayed
 */

/**
 * @typedef {object} Side
 * @property {string | null} tier
 * @property {"completed" | "paused" | "failed"} status
 * @property {string | null} failure
 * @property {Call[]} calls
 * @property {number} calls_left_out
 * @property {string | null} deliverable
 * @property {string} text
 * @property {number} request_ms
 */

/**
 * @typedef {object} Call
 * @property {string} tool
 * @property {string} arguments
 * @property {string | null} ran_with
 * @property {string} outcome
 * @property {string | null} result
 * @property {boolean} differs
 */

const STATUS_TONES = { completed: "good", paused: "warn", failed: "bad" };
const JSON_STRING = /("(?:[^"\\]|\\.)*")/;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;

/**
 * @param {import("./agreement.js").Tier[]} tiers
 * @param {Divergence[]} divergences
 * @returns {HTMLElement[]}
 */
export function divergenceCards(tiers, divergences) {
  return tiers
    .filter((tier) => tier.replay.diverged.length)
    .map(({ id, replay }) => {
      const shown = divergences.filter((divergence) => divergence.tier === id);
      const shownIds = new Set(shown.map((divergence) => divergence.turn));
      const others = replay.diverged.filter((turn) => !shownIds.has(turn));
      return card(
        `Where ${id} diverged`,
        `${count(replay.diverged.length)} of ${counted(replay.turns, "turn")}`,
        el(
          "div.divergences",
          shown.map((divergence, at) => set(divergedTurn(divergence), { open: at === 0 })),
          others.length > 0 && otherTurns(others),
        ),
      );
    });
}

/**
 * @param {string[]} ids
 * @returns {HTMLElement}
 */
function otherTurns(ids) {
  const title = `${counted(ids.length, "more turn")}. To see one here, replay it with --search and its id.`;
  return el("details.divergence", el("summary", el("span.muted", title)), el("div.padded", el("pre", ids.join("\n"))));
}

/**
 * @param {Divergence} divergence
 * @returns {HTMLElement}
 */
function divergedTurn(divergence) {
  const { tier, turn, began, actor, input, earlier_messages: earlier, recorded, replayed } = divergence;
  const facts = [moment(began), actor, earlier > 0 && `after ${counted(earlier, "message")}`];
  const comparesValues = !divergence.same_deliverable;
  return el(
    "details.divergence",
    el("summary", written("span.clip", input), el("span.verdicts", verdicts(divergence))),
    el(
      "div.asked",
      el("p.muted", el("code", turn), facts.filter(Boolean).map((fact) => el("bdi", fact))),
      written("p.prose", input),
    ),
    el(
      "div.sides",
      side(recorded.tier ? `Recorded, on ${recorded.tier}` : "Recorded", recorded, comparesValues && replayed),
      side(`Replayed on ${tier}`, replayed, comparesValues && recorded),
    ),
  );
}

/**
 * @param {Divergence} divergence
 * @returns {Child[]}
 */
function verdicts({ same_calls: sameCalls, same_deliverable: sameDeliverable, recorded, replayed }) {
  if (replayed.status === "failed") return [badge("failed", "bad")];
  if (recorded.status === "failed") return [badge("the stored turn had failed")];
  const ending = recorded.status === replayed.status ? "other deliverable" : replayed.status;
  return [!sameCalls && badge("other calls", "warn"), !sameDeliverable && badge(ending, "warn")];
}

/**
 * @param {string} title
 * @param {Side} own
 * @param {Side | false} other The side whose deliverable differs from this one's, if it does.
 * @returns {HTMLElement}
 */
function side(title, own, other) {
  const calls = own.calls.length ? el("ol.calls", own.calls.map(callItem)) : el("p.muted", "None.");
  const leftOut = own.calls_left_out > 0 && el("p.muted", `And ${counted(own.calls_left_out, "more call")}.`);
  const ending = [
    own.failure && [el("h3", "Error"), written("p.prose.has-failed", own.failure)],
    own.deliverable && [el("h3", "Deliverable"), markedLines(own.deliverable, other ? other.deliverable : null)],
    own.text && [el("h3", "Last reply"), written("p.prose", own.text)],
  ];
  const status = badge(own.status, STATUS_TONES[own.status]);
  return el(
    "section.side",
    el("header", el("strong", title), el("span.muted", duration(own.request_ms)), status),
    el("div", el("h3", "Calls"), calls, leftOut),
    el("div", ending),
  );
}

/**
 * @param {Call} call
 * @returns {HTMLElement}
 */
function callItem(call) {
  return el(
    call.differs ? "li.differs" : "li",
    el(
      "p",
      el("strong", call.tool),
      call.differs && badge("only here", "warn"),
      call.outcome !== "ran" && badge(call.outcome),
    ),
    el("code", isolated(call.arguments)),
    call.ran_with && el("p.muted", "Edited to ", el("code", isolated(call.ran_with))),
    call.result && written("p.prose.muted", call.result),
  );
}

/**
 * Indented JSON, with a mark on each line that `other` lacks.
 * @param {string} text
 * @param {string | null} other
 * @returns {HTMLElement}
 */
function markedLines(text, other) {
  if (other == null) return el("pre", isolated(text));
  const lines = text.split("\n");
  const shared = sharedLines(lines, other.split("\n"));
  return el(
    "pre",
    lines.map((line, at) => el(shared.has(at) ? "span" : "mark", isolated(`${line}\n`))),
  );
}

/**
 * The places of the lines that `others` has too, in the same order: a longest common subsequence.
 * A comma at the end of a line says only that another follows, so it does not count.
 * @param {string[]} lines
 * @param {string[]} others
 * @returns {Set<number>}
 */
function sharedLines(lines, others) {
  const [left, right] = [lines, others].map((all) => all.map((line) => line.replace(/,$/, "")));
  // `longest[l][r]` is for the lines from `l` on, against the others from `r` on.
  const longest = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let l = left.length - 1; l >= 0; l--) {
    for (let r = right.length - 1; r >= 0; r--) {
      const withoutEither = Math.max(longest[l + 1][r], longest[l][r + 1]);
      longest[l][r] = left[l] === right[r] ? longest[l + 1][r + 1] + 1 : withoutEither;
    }
  }
  const shared = new Set();
  let l = 0;
  let r = 0;
  while (l < left.length && r < right.length) {
    if (left[l] === right[r]) {
      shared.add(l);
      l++;
      r++;
    } else if (longest[l + 1][r] >= longest[l][r + 1]) {
      l++;
    } else {
      r++;
    }
  }
  return shared;
}

/**
 * JSON in which each right-to-left string sets its own direction, or its parts would be swapped.
 * @param {string} json
 * @returns {Child[]}
 */
function isolated(json) {
  return json.split(JSON_STRING).map((piece) => (RIGHT_TO_LEFT.test(piece) ? el("bdi", piece) : piece));
}

/**
 * Text from a person or a model, which sets its own direction.
 * @param {string} selector
 * @param {string} text
 * @returns {HTMLElement}
 */
function written(selector, text) {
  return set(el(selector, text), { dir: "auto" });
}
