// The buttons and forms of `studio --decide`.
import { Problem, post } from "./api.js";
import { keyOfCall } from "./calls.js";
import { el, set } from "./dom.js";
import { redraw, refresh, server } from "./live.js";
import { keyed } from "./morph.js";

/**
 * @typedef {import("./approvals.js").Held} Held
 * @typedef {"approve-with" | "deny" | "supply" | "supply-error"} Mode The verdicts that take a text.
 * @typedef {{mode: Mode | null, isSent: boolean, error: string | null}} Form
 */

/** @type {Record<Mode, {opens: string, asks: string, sends: string}>} */
const MODES = {
  "approve-with": { opens: "Edit…", asks: "The arguments to run, as JSON", sends: "Approve with these" },
  deny: { opens: "Deny…", asks: "Why not? The model is told this", sends: "Deny" },
  supply: { opens: "Supply a result…", asks: "The result", sends: "Supply" },
  "supply-error": { opens: "Report an error…", asks: "Why the call failed", sends: "Report" },
};

/** The state of each card's form. */
export class Forms {
  /** @type {Map<string, Form>} */
  #forms = new Map();

  /**
   * A form that has been answered is only disabled, so that the cards below it stay where they are.
   * @param {Held} held
   * @param {"held" | "expired" | "answered"} state
   * @returns {HTMLElement | null}
   */
  draw(held, state) {
    if (!server.decider) return null;
    if (held.agent !== server.decider.agent) {
      const whose = `The agent “${held.agent}” made this call, and Studio's file is for “${server.decider.agent}”.`;
      return el("p.foreign.muted", whose);
    }
    const form = this.#formOf(held);
    const isLate = state === "expired" && form.mode === "approve-with";
    const controls = form.mode ? this.#editor(held, form.mode, isLate) : this.#buttons(held, state);
    const error = form.error && set(el("p.failure", form.error), { role: "alert" });
    return set(el("fieldset.decide", controls, error), { disabled: form.isSent || state === "answered" });
  }

  /**
   * @param {Held} held
   * @param {"held" | "expired" | "answered"} state
   * @returns {HTMLElement}
   */
  #buttons(held, state) {
    /** @type {(mode: Mode) => HTMLElement} */
    const opener = (mode) => button(MODES[mode].opens, (event) => this.#open(held, mode, event));
    if (held.supplied) return el("div.buttons", opener("supply"), opener("supply-error"));
    const disabled = state === "expired";
    const approve = button("Approve", () => this.#send(held, "approve"), "button.button.primary");
    return el("div.buttons", set(approve, { disabled }), set(opener("approve-with"), { disabled }), opener("deny"));
  }

  /**
   * @param {Held} held
   * @param {Mode} mode
   * @param {boolean} isLate
   * @returns {HTMLElement}
   */
  #editor(held, mode, isLate) {
    const isJson = mode === "approve-with";
    const text = isJson ? held.arguments : "";
    const box = set(el("textarea", text), {
      rows: Math.min(Math.max(text.split("\n").length, 2), 16),
      dir: isJson ? "ltr" : "auto",
      spellcheck: !isJson,
      required: mode !== "supply",
    });
    const send = set(el("button.button.primary", MODES[mode].sends), { type: "submit", disabled: isLate });
    const cancel = button("Cancel", (event) => this.#open(held, null, event));
    /** @type {(event: SubmitEvent) => void} */
    const onsubmit = (event) => {
      event.preventDefault();
      this.#send(held, { [mode]: event.currentTarget.querySelector("textarea").value });
    };
    const editor = el("form", el("label", MODES[mode].asks, box), el("div.buttons", send, cancel));
    return keyed(mode, set(editor, { onsubmit }));
  }

  /**
   * @param {Held} held
   * @param {Mode | null} mode
   * @param {MouseEvent} click
   * @returns {void}
   */
  #open(held, mode, click) {
    const fieldset = click.currentTarget.closest("fieldset");
    this.#change(held, { mode, error: null });
    // Never the first button, which approves.
    fieldset.querySelector("textarea, button:last-child").focus();
  }

  /**
   * @param {Held} held
   * @param {"approve" | Partial<Record<Mode, string>>} verdict
   * @returns {Promise<void>}
   */
  async #send(held, verdict) {
    this.#change(held, { isSent: true, error: null });
    try {
      await post("decide", { turn: held.turn, call: held.call, verdict });
    } catch (error) {
      const isInDoubt = error instanceof Problem && error.kind === "offline";
      const doubt = isInDoubt ? " It may have taken your answer first." : "";
      this.#change(held, { isSent: false, error: error.message + doubt });
    }
    refresh();
  }

  /**
   * @param {Held} held
   * @returns {Form}
   */
  #formOf(held) {
    return this.#forms.get(keyOfCall(held)) ?? { mode: null, isSent: false, error: null };
  }

  /**
   * @param {Held} held
   * @param {Partial<Form>} changes
   * @returns {void}
   */
  #change(held, changes) {
    this.#forms.set(keyOfCall(held), { ...this.#formOf(held), ...changes });
    redraw();
  }
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => void} onclick
 * @param {string} selector
 * @returns {HTMLElement}
 */
function button(label, onclick, selector = "button.button") {
  return set(el(selector, label), { type: "button", onclick });
}
