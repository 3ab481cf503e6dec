// The three ways to change a model by pointing: its graph, its terms and the suggestions.

import { $, checkbox, fill, html, svg } from "./dom.js";

const MOST_TERMS_LISTED = 70;
const ORDERS = ["", "", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine", "Ten", "Eleven", "Twelve"];

const termName = (term) => term.join(" × ");
const within = (term, groups) => groups.some((group) => term.every((name) => group.includes(name)));

function subsets(names, size) {
  if (size === 0) return [[]];
  return names.flatMap((name, i) => subsets(names.slice(i + 1), size - 1).map((rest) => [name, ...rest]));
}

/** The nodes stay on a ring whatever the model, so an edge is where it was before the click. */
export function showGraph({ variables, generators, structured }, move) {
  const count = variables.length;
  const dense = count > 6;
  const height = count < 3 ? 60 : count < 5 ? 180 : dense ? 290 : 220;
  const turn = count % 2 ? 0 : -Math.PI / count;
  const ring = variables.map((_, i) => turn + (2 * Math.PI * i) / count);
  const spread = (values, low, high) => {
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return values.map((v) => (most - least < 1e-9 ? (low + high) / 2 : low + ((v - least) / (most - least)) * (high - low)));
  };
  const inset = dense ? 34 : 50;
  const xs = spread(ring.map(Math.sin), inset, 320 - inset);
  const ys = spread(ring.map((angle) => -Math.cos(angle)), 16, height - 16);

  const edges = subsets([...variables.keys()], 2).map(([a, b]) => {
    const term = [variables[a], variables[b]];
    const present = within(term, generators);
    const patterned = within(term, structured.map((s) => s.variables));
    const ends = { x1: xs[a], y1: ys[a], x2: xs[b], y2: ys[b] };
    // The diameters all cross in the middle, so their handles sit to one side of it.
    const along = count > 2 && 2 * (b - a) === count ? 0.36 : 0.5;
    const [x, y] = [xs[a] + along * (xs[b] - xs[a]), ys[a] + along * (ys[b] - ys[a])];
    const toggle = (event) => {
      if (event.type === "keydown" && ![" ", "Enter"].includes(event.key)) return;
      event.preventDefault();
      move(!present, term);
    };
    const attributes = {
      class: "edge", role: "checkbox", tabindex: 0, "data-key": JSON.stringify(term),
      "aria-checked": present ? "true" : patterned ? "mixed" : "false",
      "aria-label": `Edge ${termName(term)}`, onclick: toggle, onkeydown: toggle,
    };
    return svg("g", attributes,
      svg("title", {}, `${present ? "Remove" : "Add"} ${termName(term)}`),
      svg("line", { class: "reach", ...ends }),
      svg("line", { class: "line", ...ends }),
      svg("circle", { cx: x, cy: y, r: 8 }),
      svg("path", { class: "sign", d: `M${x - 4} ${y}h8${present ? "" : `M${x} ${y - 4}v8`}` }));
  });

  const [longest, letter] = dense ? [9, 6.4] : [12, 7.4];
  const nodes = variables.map((name, i) => {
    const letters = [...name];
    // Names often differ only at the end, so the middle goes.
    const label = letters.length > longest ? [...letters.slice(0, longest - 4), "…", ...letters.slice(-3)].join("") : name;
    const width = Math.max(28, 14 + letter * Math.min(letters.length, longest));
    return svg("g", {}, svg("title", {}, name),
      svg("rect", { x: xs[i] - width / 2, y: ys[i] - 12, width, height: 24, rx: 12 }),
      svg("text", { x: xs[i], y: ys[i] }, label));
  });
  $("#graph").setAttribute("viewBox", `0 0 320 ${height}`);
  $("#graph").classList.toggle("dense", dense);
  fill($("#graph"), [...edges, ...nodes]);
}

const opened = new Map();

/** Where there are too many terms of one order, only those whose lower terms are all present. */
export function showTerms({ variables, generators, structured }, move) {
  const groups = [];
  for (let order = 2; order <= variables.length; order++) {
    const all = subsets(variables, order);
    const isNext = (term) => subsets(term, order - 1).every((lower) => within(lower, generators));
    const terms = all.length > MOST_TERMS_LISTED ? all.filter(isNext) : all;
    if (!terms.length) break;
    const present = terms.map((term) => within(term, generators));
    const boxes = terms.map((term, i) =>
      checkbox(JSON.stringify(term), termName(term), present[i], (event) => move(event.target.checked, term)));
    const open = opened.get(order) ?? (order === 2 || (order === 3 && all.length <= 10));
    const onclick = (event) => opened.set(order, !event.currentTarget.parentNode.open);
    const title = `${ORDERS[order]}-way: ${present.filter(Boolean).length} of ${all.length}`;
    groups.push(html("details", { open }, html("summary", { onclick }, title), html("div", { class: "chips" }, boxes)));
  }
  if (structured.length) {
    groups.push(html("p", { class: "aside" }, `Also, as typed: ${structured.map((s) => s.text).join(", ")}`));
  }
  fill($("#terms"), groups.length ? groups : [html("p", { class: "aside" }, "One variable has no interactions.")]);
}

export function showSuggestions({ steps }, move) {
  const buttons = steps.map(({ adds, term, helps, change, after }, place) =>
    html("button", { "data-key": place, onclick: () => move(adds, term) },
      html("span", { class: `sign ${adds ? "adds" : "removes"}`, role: "img", "aria-label": adds ? "Add" : "Remove" }, adds ? "+" : "−"),
      html("span", {}, termName(term)),
      html("small", {}, after),
      html("span", { class: helps ? "badge good" : "badge" }, change)));
  const settled = html("p", { class: "aside" }, "No single term improves this model.");
  fill($("#suggestions"), steps.some((step) => step.helps) ? buttons : [settled, ...buttons]);
}
