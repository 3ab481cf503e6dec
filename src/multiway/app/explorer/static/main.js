// Ties the page together: a change is shown at once, and the slow answers follow.

import { $, html, sentence, setOptions, tell } from "./dom.js";
import { showFigure } from "./figure.js";
import { showHistory } from "./history.js";
import { showGraph, showSuggestions, showTerms } from "./model.js";
import { setUpOpening, showOpening, showReading } from "./opening.js";
import { ask, busy, download, start } from "./server.js";
import { Session } from "./session.js";
import { showVariables } from "./variables.js";

// Slow work waits this long, so that it takes no time from drawing or from the next quick click.
const SETTLE_MS = 60;
const FILE_NAMES = { csv: "fitted", html: "report", py: "view" };

const setup = await start();
const session = new Session(setup.limits.history, show);
let following = new AbortController();

/** Wait for some work; if it is refused, say why and put the controls back. */
async function attempt(work, place = $("#message")) {
  try {
    await work;
  } catch (error) {
    tell(place, error.message);
    if (place.id === "model-problem") $("#model").setAttribute("aria-invalid", "true");
    if (session.answer) showControls();
  }
}

const change = (how) => attempt(session.change(how));
const move = (adds, term) => change(() => ({ move: { adds, term } }));
const chooseModel = (model) => change(() => ({ model }));

function showControls() {
  const { view, answer } = session;
  const display = setup.displays.find(({ id }) => id === view.display) ?? setup.displays[0];
  $("#display").value = display.id;
  $("#shading").value = view.shading ?? "calibrated";
  $("#shading").disabled = !display.shaded;
  setOptions($("#independence"), display.independences.map((name) => [name, name]), view.independence);
  $("#independence").parentNode.hidden = !display.independences.length;
  $("#undo").disabled = !session.canUndo;
  $("#redo").disabled = !session.canRedo;
  showGraph(answer, move);
  showTerms(answer, move);
  showVariables(answer, change);
}

function showWords({ p, method = "", fits = null, verdict, meaning, notes }) {
  const waiting = p === undefined;
  for (const place of [$("#p"), $("#verdict")]) place.classList.toggle("waiting", waiting);
  Object.assign($("#p"), { textContent: p ?? "…", title: method });
  $("#verdict").textContent = verdict ?? "Testing the fit…";
  Object.assign($("#standing"), {
    hidden: fits === null,
    className: fits ? "badge good" : "badge bad",
    textContent: fits ? "fits" : "does not fit",
  });
  $("#meaning").replaceChildren(...meaning.map((text) => html("li", {}, text)));
  $("#notes").replaceChildren(...notes.map((text) => html("li", {}, text)));
}

function show() {
  const { answer } = session;
  $("main").hidden = $("#download").disabled = false;
  $("#welcome").hidden = true;
  document.title = `${answer.source.name} · multiway`;
  $("#table-name").replaceChildren(answer.source.name, html("small", {}, answer.size));
  $("#about").textContent = answer.source.about;
  $("#columns").hidden = !answer.source.file;
  $("#model").value = answer.model;
  $("#model").removeAttribute("aria-invalid");
  tell($("#message"));
  tell($("#model-problem"));
  for (const [name, value] of Object.entries(answer.statistics)) $(`#${name}`).textContent = value;
  showFigure(answer.figure);
  tell($("#figure-status"), answer.provisional && (answer.figure.svg ? "Refining the shading…" : "Simulating…"));
  showWords(answer);
  showControls();
  for (const part of ["#suggestions", ".history"]) $(part).classList.add("stale");
  following.abort();
  const { signal } = (following = new AbortController());
  setTimeout(() => follow(signal), SETTLE_MS);
}

/** Ask for a slow answer about the current view, and show it unless the view has changed. */
async function later(path, request, signal, onanswer, onproblem) {
  try {
    const answer = await ask(path, { ...session.view, ...request }, signal);
    if (!signal.aborted) onanswer(answer);
  } catch (error) {
    if (!signal.aborted) onproblem(sentence(error.message));
  }
}

async function suggest(signal) {
  const criterion = $("#criterion").value;
  await later("suggestions", { criterion }, signal,
    (answer) => showSuggestions(answer, move),
    (problem) => $("#suggestions").replaceChildren(html("p", { class: "aside" }, problem)));
  if (!signal.aborted) $("#suggestions").classList.remove("stale");
}

function compare(tests, signal) {
  const onanswer = (answer) => {
    showHistory(answer, chooseModel);
    $(".history").classList.remove("stale");
  };
  return later("history", { tried: session.tried, tests }, signal, onanswer, (problem) => tell($("#message"), problem));
}

async function follow(signal) {
  const { answer } = session;
  const listed = suggest(signal).then(() => compare(false, signal));
  await later("test", {}, signal, showWords, (verdict) => showWords({ ...answer, p: "–", verdict }));
  if (answer.provisional) {
    await later("figure", {}, signal, showFigure, (problem) => answer.figure.svg || showFigure({ problem }));
    if (!signal.aborted) tell($("#figure-status"));
  }
  await listed;
  await compare(true, signal);
}

setOptions($("#display"), setup.displays.map(({ id, name }) => [id, name]));
setOptions($("#shading"), setup.shadings);
for (const name of ["display", "shading", "independence"]) {
  $(`#${name}`).onchange = ({ target: { value } }) => change(() => ({ [name]: value }));
}
$("#model-form").onsubmit = (event) => {
  event.preventDefault();
  const model = $("#model").value;
  attempt(session.change(() => ({ model })), $("#model-problem"));
};
$("#criterion").onchange = () => suggest(following.signal);
$("#open").onclick = $("#welcome-open").onclick = showOpening;
$("#columns").onclick = () => showReading({ ...session.answer.source, source: session.view.source }, session.view.reading);
$("#undo").onclick = () => attempt(session.step(-1));
$("#redo").onclick = () => attempt(session.step(1));
$("#message button").onclick = () => tell($("#message"));
$("#downloads").onclick = ({ target }) => {
  const format = target.closest("button")?.dataset.format;
  if (!format) return;
  $("#downloads").hidePopover();
  const name = `${FILE_NAMES[format] ?? $("#display").value}.${format}`;
  attempt(busy(download({ ...session.view, tried: session.tried, format }, name)));
};
document.onkeydown = (event) => {
  const typing = event.target.matches("textarea, input:not([type])") || $("dialog[open]");
  if (typing || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
  event.preventDefault();
  attempt(session.step(event.shiftKey ? 1 : -1));
};

setUpOpening(session, setup);
if (session.view) await attempt(session.step(0));
else if (setup.view) await change(() => setup.view);
$("#welcome").hidden = Boolean(session.answer);
if (!session.view && !setup.view) showOpening();
