// Labelling in the report. Users' text reaches the page only as textContent or as a field's value.
"use strict";
const form = JSON.parse(document.getElementById("es-form").textContent);
const [save, progress, saved] = [".es-save", ".es-progress", ".es-saved"].map((name) => document.querySelector(name));
const command = saved.querySelector("code"), pattern = command.textContent;
const MOST_BUTTONS = 6, SKIPPED = "";

// An answer is a class's name, SKIPPED, or null while there is none.
let isRemembered = true;
function stored(action) {
  try {
    return action(localStorage);
  } catch {
    isRemembered = false; // The browser may be set to refuse it.
    return null;
  }
}
const answers = form.questions.map(({ key }) => stored((storage) => storage.getItem(key)));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const cards = [...document.querySelectorAll(".es-question")].map((box, i) => {
  const buttons = element("span"), others = element("select", { ariaLabel: "Another class" });
  const field = element("input", { placeholder: "New name", ariaLabel: "New name", autocomplete: "off" });
  const skip = element("button", { type: "button", className: "es-skip" }, "Skip");
  box.append(element("div", { className: "es-answer" }, buttons, others, field, skip));
  box.tabIndex = 0;

  others.onchange = () => answer(i, others.value || null);
  field.oninput = () => answer(i, field.value.trim() || null);
  skip.onclick = (event) => toggle(i, SKIPPED, event);
  box.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const key = event.key.toLowerCase(), isTyping = event.target === field || event.target === others;
    const picked = key === "s" ? SKIPPED : /^[1-9]$/.test(key) ? choices(i)[key - 1] : undefined;
    if (key === "enter" && event.target === field) advance(i);
    else if (isTyping) return;
    else if (key === "n") field.focus();
    else if (picked === undefined) return;
    else {
      answer(i, picked);
      advance(i);
    }
    event.preventDefault();
  };
  field.onchange = () => isPressed || offerNames();
  return { box, buttons, others, field, skip };
});

// Leaving a field makes its name a choice on every card. That moves things, so it waits until a click is over.
let isPressed = false;
addEventListener("mousedown", (event) => (isPressed = event.target.tagName !== "SELECT"));
addEventListener("click", (event) => {
  isPressed = false;
  if (!event.target.closest("input, select")) offerNames();
});
addEventListener("keydown", () => (isPressed = false), true);

let newNames = [];
const choices = (i) => [...new Set([...form.questions[i].likely, ...newNames])].slice(0, MOST_BUTTONS);

function offerNames() {
  const typed = answers.filter((name) => name && !form.classes.includes(name));
  newNames = [...new Set([...newNames.filter((name) => typed.includes(name)), ...typed])];
  cards.forEach(({ buttons, others }, i) => {
    // A button that stays is not made again, so that it keeps the focus.
    const shown = choices(i);
    for (const button of [...buttons.children]) if (!shown.includes(button.value)) button.remove();
    for (const name of shown.slice(buttons.children.length)) {
      const properties = { type: "button", value: name, onclick: (event) => toggle(i, name, event) };
      buttons.append(element("button", properties, element("kbd"), element("bdi", {}, name)));
    }
    buttons.querySelectorAll("kbd").forEach((digit, n) => (digit.textContent = n + 1));
    const rest = [...form.classes, ...newNames].filter((name) => !shown.includes(name));
    others.replaceChildren(new Option("Other class…", ""), ...rest.map((name) => new Option(name, name)));
    others.hidden = !rest.length;
  });
  show();
}

function answer(i, name) {
  answers[i] = name;
  const { key } = form.questions[i];
  stored((storage) => (name === null ? storage.removeItem(key) : storage.setItem(key, name)));
  saved.hidden = true;
  show();
}

// A click on the chosen answer takes it back, but a double click always ends with it chosen.
function toggle(i, name, click) {
  answer(i, answers[i] === name && click.detail < 2 ? null : name);
}

function advance(i) {
  (cards[i + 1]?.box ?? save).focus();
}

function show() {
  cards.forEach(({ box, buttons, others, field, skip }, i) => {
    const name = answers[i], isButton = choices(i).includes(name);
    for (const button of buttons.children) button.ariaPressed = button.value === name;
    skip.ariaPressed = name === SKIPPED;
    others.value = name ?? "";
    if (others.selectedIndex < 0) others.value = "";
    others.classList.toggle("es-chosen", Boolean(others.value));
    if (document.activeElement !== field) field.value = name && !isButton && !others.value ? name : "";
    box.classList.toggle("es-answered", Boolean(name));
  });
  const count = (test) => answers.filter(test).length;
  const [n, nSkipped] = [count(Boolean), count((name) => name === SKIPPED)];
  progress.textContent =
    `${n} of ${answers.length} answered${nSkipped ? `, ${nSkipped} skipped` : ""}. ` +
    (isRemembered ? "This browser keeps them, but only the saved sheet teaches." : "Save them before you leave.");
  save.disabled = !(n + nSkipped);
}

// As in every sheet of ours, an apostrophe goes before text that a spreadsheet would run as a formula.
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const isFormula = /^'*[=+@\t\r-]./.test(value) && Number.isNaN(Number(value.replace(/^'+/, "").replace(",", ".")));
  return `"${((isFormula ? "'" : "") + value).replaceAll('"', '""')}"`;
}

function inPython(name) {
  return !name ? "None" : form.numbered && /^(0|-?[1-9]\d*)$/.test(name) ? name : JSON.stringify(name);
}

save.onclick = () => {
  const given = form.questions.map((question, i) => ({ ...question, name: answers[i] })).filter((q) => q.name !== null);
  const rows = given.map(({ cells, name }) => cells.map((value, j) => (j === form.labelAt ? name || null : value)));
  const text = [form.header, ...rows].map((row) => row.map(cell).join(",") + "\r\n").join("");
  // Under a name that is taken, a browser would save it as "answers (1).csv", and the command would read the old one.
  const download = `answers-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.csv`;
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download }).click();

  const labels = given.map(({ row, name }) => `"${row}": ${inPython(name)}`).join(", ");
  command.textContent = pattern.replace(/SHEET$|LABELS(?=\)$)/, (word) => (word === "SHEET" ? download : `{${labels}}`));
  saved.hidden = false;
};

offerNames();
for (const part of document.querySelectorAll(".es-scripted")) part.hidden = false;
