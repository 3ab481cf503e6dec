// The user's work: the views so far and the models tried. It outlasts a reload of the page.

import { ask, busy } from "./server.js";

const MOST_UNDONE = 200;
const PATIENCE_MS = 2000;

/** Models can be compared if they are fits of the same cells, in whatever order. */
function tableKey({ source, reading, variables, changes = [] }) {
  const merges = changes.filter((change) => "into" in change && variables.includes(change.variable));
  return JSON.stringify([source, reading ?? {}, [...variables].sort(), merges]);
}

export class Session {
  #work = { views: [], place: -1, histories: {} };
  #queue = Promise.resolve();
  #pending = null;
  #mostTried;
  #onshow;

  constructor(mostTried, onshow) {
    this.#mostTried = mostTried;
    this.#onshow = onshow;
    this.#work = JSON.parse(sessionStorage.getItem(location.pathname)) ?? this.#work;
  }

  get view() { return this.#work.views[this.#work.place]; }
  get canUndo() { return this.#work.place > 0; }
  get canRedo() { return this.#work.place < this.#work.views.length - 1; }
  get tried() { return this.#history(this.view).map((entry) => entry.model); }

  /** Go to the view that `change` makes of the current one. A refusal leaves all as it was. */
  change(change) {
    return this.#inTurn(async (signal) => {
      const { move, ...wanted } = { ...this.view, ...change(this.view, this.answer) };
      const answer = await ask("view", { ...wanted, move }, signal);
      const view = { ...wanted, variables: answer.variables, model: answer.model };
      if (JSON.stringify(view) !== JSON.stringify(this.view)) {
        const views = [...this.#work.views.slice(0, this.#work.place + 1), view].slice(-MOST_UNDONE);
        Object.assign(this.#work, { views, place: views.length - 1 });
      }
      this.#show(answer);
    });
  }

  /** Go back or forward among the views; 0 shows the current one again. */
  step(by) {
    return this.#inTurn(async (signal) => {
      const place = this.#work.place + by;
      if (!this.#work.views[place]) return;
      const answer = await ask("view", this.#work.views[place], signal);
      this.#work.place = place;
      this.#show(answer);
    });
  }

  /** Quick clicks build on one another, but none waits behind a fit that is taking long. */
  #inTurn(work) {
    if (this.#pending && performance.now() - this.#pending.since > PATIENCE_MS) {
      this.#pending.controller.abort();
    }
    const turn = this.#queue.then(async () => {
      this.#pending = { since: performance.now(), controller: new AbortController() };
      try {
        await work(this.#pending.controller.signal);
      } catch (error) {
        if (error.name !== "AbortError") throw error;
      } finally {
        this.#pending = null;
      }
    });
    this.#queue = turn.catch(() => {});
    return busy(turn);
  }

  #history(view) {
    return (this.#work.histories[tableKey(view)] ??= []);
  }

  #show(answer) {
    this.answer = answer;
    const terms = [...answer.generators.map((g) => [...g].sort()), ...answer.structured.map((s) => s.text)];
    const key = terms.map((term) => JSON.stringify(term)).sort().join();
    const history = this.#history(this.view);
    if (!history.some((entry) => entry.key === key)) history.push({ key, model: answer.model });
    if (history.length > this.#mostTried) history.shift();
    this.#onshow();
    try {
      sessionStorage.setItem(location.pathname, JSON.stringify(this.#work));
    } catch {
      // The browser's store is full; only a reload would notice.
    }
  }
}
