// Choosing and ordering the variables, and ordering and merging their levels.

import { $, checkbox, fill, html } from "./dom.js";

const MOST_LEVELS_LISTED = 500;

let unfolded = null;

function swapped(items, item, by) {
  const moved = items.filter((other) => other !== item);
  moved.splice(Math.max(items.indexOf(item) + by, 0), 0, item);
  return moved;
}

function arrows(key, name, items, reorder) {
  return [[-1, "up", "↑"], [1, "down", "↓"]].map(([by, way, sign]) =>
    html("button", {
      class: "quiet", "data-key": `${way} ${key}`, "aria-label": `Move ${name} ${way}`, title: `Move ${way}`,
      disabled: items[items.indexOf(name) + by] === undefined, onclick: () => reorder(by),
    }, sign));
}

function levelEditor(variable, levels, change) {
  const recode = (step) => change((view, answer) => {
    const next = { variable, ...step(answer.levels[answer.variables.indexOf(variable)]) };
    const changes = [...(view.changes ?? [])];
    // A new order replaces the one just before it, which keeps the Python lines short.
    const last = changes.at(-1);
    if (!("into" in next) && last?.variable === variable && !("into" in last)) changes.pop();
    return { changes: [...changes, next] };
  });
  const ticked = new Set();
  const chosen = () => levels.filter((level) => ticked.has(level));
  const name = html("input", { "aria-label": "Name of the merged level", placeholder: "Tick levels to merge" });
  const merge = html("button", { class: "small", "data-key": "merge", disabled: true }, "Merge");
  const tick = (level) => (event) => {
    ticked[event.target.checked ? "add" : "delete"](level);
    merge.disabled = ticked.size < 2;
    name.placeholder = merge.disabled ? "Tick levels to merge" : chosen().join(" + ");
  };
  const onsubmit = (event) => {
    event.preventDefault();
    recode(() => ({ levels: chosen(), into: name.value.trim() || name.placeholder }));
  };
  const rows = levels.slice(0, MOST_LEVELS_LISTED).map((level) =>
    html("li", { class: "row" },
      checkbox(`level ${level}`, level, false, tick(level)),
      arrows(`level ${level}`, level, levels, (by) => recode((now) => ({ levels: swapped(now, level, by) })))));
  const keep = html("button", {
    class: "small", type: "button", title: "Ordinal terms such as Lin need a declared order",
    "data-key": "order", onclick: () => recode((now) => ({ levels: now })),
  }, "Use this order");
  return { rows, form: html("form", { onsubmit }, name, merge), keep };
}

export function showVariables(answer, change) {
  const { variables, levels, available, unordered } = answer;
  const choose = (name) => (event) => {
    const wanted = event.target.checked;
    change((view, { generators }) => {
      const others = view.variables.filter((other) => other !== name);
      return wanted ? { variables: [...others, name] } : { variables: others, model: generators };
    });
  };
  const used = variables.map((name, axis) => {
    const onclick = () => {
      unfolded = unfolded === name ? null : name;
      showVariables(answer, change);
    };
    const count = levels[axis].length;
    const editor = unfolded === name && levelEditor(name, levels[axis], change);
    return html("li", {},
      html("div", { class: "row" },
        checkbox(`use ${name}`, name, true, choose(name), { disabled: variables.length === 1 }),
        html("button", {
          class: "quiet levels-button", "data-key": `levels ${name}`, "aria-label": `Levels of ${name}`,
          "aria-expanded": String(unfolded === name), onclick,
        }, `${count} level${count === 1 ? "" : "s"}`),
        arrows(`variable ${name}`, name, variables, (by) =>
          change((view) => ({ variables: swapped(view.variables, name, by) })))),
      editor && html("div", { class: "levels" },
        html("ul", {}, editor.rows), unordered.includes(name) && editor.keep, editor.form));
  });
  const unused = available.filter((name) => !variables.includes(name)).map((name) =>
    html("li", {}, html("div", { class: "row" }, checkbox(`use ${name}`, name, false, choose(name)))));
  fill($("#variables"), [...used, ...unused]);
}
