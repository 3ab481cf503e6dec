// The dialogs that open a table and choose the part that each of a file's columns plays.

import { $, checkbox, html, setOptions, tell } from "./dom.js";
import { ask, busy, upload } from "./server.js";

const ROLES = ["count", "weight", "strata", "cluster", "fpc"];
const FIRST = ["titanic", "berkeley", "hair_eye_sex"];
// No column's name starts with a space.
const NO_COUNT = " none";

const opening = $("#opening");
const reading = $("#reading");
const form = $("#reading-form");
const problemIn = (dialog) => dialog.querySelector(".problem");

let session;
let file;

export function showOpening() {
  tell(problemIn(opening));
  if (!opening.open) opening.showModal();
}

async function open(source, options) {
  await session.change(() => ({ source, reading: options, variables: undefined, changes: [], model: undefined }));
  opening.close();
  reading.close();
}

/** A file that could be read in two ways, or in none, leads on to the choice of columns. */
async function openContent(content, name) {
  const sent = await busy(upload(content, name));
  try {
    await open(sent.source);
  } catch (error) {
    await showReading(sent, {}, error.message);
  }
}

async function listColumns(chosen) {
  const { layout, sheet } = chosen;
  let columns = [];
  try {
    columns = await busy(ask("columns", { source: file.source, reading: { layout, sheet } }));
  } catch (error) {
    tell(problemIn(reading), error.message);
  }
  const named = columns.map((name) => [name, name]);
  const counts = [["", "Automatic"], [NO_COUNT, "None: a row is one record"], ...named];
  for (const role of ROLES) {
    const value = chosen[role] === false ? NO_COUNT : chosen[role];
    setOptions(form.elements[role], role === "count" ? counts : [["", "None"], ...named], value);
  }
  $("#column-choices").replaceChildren(...columns.map((name) =>
    checkbox(name, name, chosen.variables?.includes(name), () => {}, { name: "variables", value: name })));
}

function chosenOptions() {
  const fields = new FormData(form);
  const options = Object.fromEntries([...ROLES, "layout", "sheet"].map((name) => [name, fields.get(name) || null]));
  const variables = fields.getAll("variables").filter((name) => name !== options.count && name !== options.weight);
  const count = options.count === NO_COUNT ? false : options.count;
  return { ...options, count, variables, keep_missing: fields.has("keep_missing") };
}

export async function showReading(source, options, problem) {
  file = source;
  const chosen = { ...source.options, ...options };
  $("#reading-title").textContent = `Reading ${source.name}`;
  form.elements.layout.value = chosen.layout ?? "";
  form.elements.sheet.value = chosen.sheet ?? "";
  form.elements.keep_missing.checked = Boolean(chosen.keep_missing);
  tell(problemIn(reading), problem);
  await listColumns(chosen);
  reading.showModal();
}

export function setUpOpening(current, { samples, limits }) {
  session = current;
  const trying = (dialog, work) => async (event) => {
    event.preventDefault();
    tell(problemIn(dialog));
    try {
      await work(event);
    } catch (error) {
      tell(problemIn(dialog), error.message);
    }
  };
  const megabytes = `${limits.upload / 1e6} MB`;
  const openFile = (chosen) => {
    if (!chosen) return null;
    if (chosen.size <= limits.upload) return openContent(chosen, chosen.name);
    throw new Error(`This file is past the limit of ${megabytes}; open it with: multiway explore FILE`);
  };
  const rank = ({ id }) => (FIRST.includes(id) ? FIRST.indexOf(id) : FIRST.length);
  $("#samples").replaceChildren(...samples.toSorted((a, b) => rank(a) - rank(b)).map(({ id, name, about }) =>
    html("button", { onclick: trying(opening, () => open(id)) },
      html("strong", {}, name), html("small", {}, about.split(" Source:")[0]))));
  $("#upload-limit").textContent = megabytes;
  $("#file").onchange = trying(opening, async ({ target }) => {
    const [chosen] = target.files;
    target.value = ""; // so that the same file, once mended, can be chosen again
    await openFile(chosen);
  });
  $("#use-typed").onclick = trying(opening, () => openContent($("#typed").value));
  const hasFile = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => { if (hasFile(event)) event.preventDefault(); };
  document.ondrop = (event) => {
    if (!hasFile(event)) return;
    showOpening();
    trying(opening, () => openFile(event.dataTransfer.files[0]))(event);
  };
  form.onsubmit = trying(reading, () => open(file.source, chosenOptions()));
  form.elements.layout.onchange = form.elements.sheet.onchange = trying(reading, () => listColumns(chosenOptions()));
  for (const dialog of [opening, reading]) dialog.querySelector(".close").onclick = () => dialog.close();
}
