// Both pages can be read without this script. It adds the find box, and the values of the charts' bars.
"use strict";

const all = (root, selector) => [...root.querySelectorAll(selector)];

// Case, accents and spacing do not count, as in `taskspan find`.
const PLAIN = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", ς: "σ", "‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "—": "-" };
const fold = (text) => text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/[^\0-\x7f]/g, (letter) => PLAIN[letter] ?? letter);

function patternFor(text) {
  const words = fold(text).split(/\s+/).filter(Boolean);
  return words.length ? new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s+"), "g") : null;
}

// Where the pattern stands in a text node. Folding can change a text's length, so offsets are mapped back.
function rangesIn(node, pattern) {
  const folded = fold(node.data);
  const matches = [...folded.matchAll(pattern)];
  let offsets = null;
  if (matches.length && folded !== node.data.toLowerCase()) {
    offsets = [];
    let offset = 0;
    for (const letter of node.data) {
      offsets.push(...Array(fold(letter).length).fill(offset));
      offset += letter.length;
    }
  }
  const place = (index) => Math.min(offsets ? offsets[index] ?? Infinity : index, node.length);
  return matches.map((match) => new StaticRange({
    startContainer: node, startOffset: place(match.index), endContainer: node, endOffset: place(match.index + match[0].length),
  }));
}

function reveal(step) {
  for (let each = step; each; each = each.parentElement.closest("details")) each.open = true;
  step.scrollIntoView({ block: "start" });
}

// A browser that cannot highlight the text itself still marks the steps.
const highlight = window.Highlight ? new Highlight() : new Set();
CSS.highlights?.set("found", highlight);

function setUpTask(task) {
  const [toolbar, box, result, button] = [".toolbar", ".toolbar input", ".toolbar output", ".toolbar button"].map((selector) => task.querySelector(selector));
  const steps = all(task, ".step");
  let ranges = [], found = [], current = -1;
  toolbar.hidden = false;

  box.addEventListener("input", () => {
    const pattern = patternFor(box.value);
    for (const range of ranges) highlight.delete(range);
    for (const marked of all(task, ".found")) marked.classList.remove("found");
    const nodes = pattern ? all(task, ".text, .text > b").flatMap((each) => [...each.childNodes]) : [];
    ranges = nodes.filter((node) => node.nodeType === Node.TEXT_NODE).flatMap((node) => rangesIn(node, pattern));
    for (const range of ranges) {
      highlight.add(range);
      range.startContainer.parentElement.closest(".step, .conversation .message")?.classList.add("found");
    }
    found = all(task, ".step.found");
    current = -1;
    result.value = !pattern ? "" : found.length ? `In ${found.length} of ${steps.length} steps. Enter opens the next.` : "In no step.";
  });

  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !found.length) return;
    current = event.shiftKey ? (current > 0 ? current : found.length) - 1 : (current + 1) % found.length;
    reveal(found[current]);
    result.value = `Match ${current + 1} of ${found.length}: ${found[current].querySelector(".name").textContent}`;
  });

  button.addEventListener("click", () => {
    const open = button.textContent === "Open all";
    for (const step of steps) step.open = open;
    button.textContent = open ? "Close all" : "Open all";
  });
}

// Pointing at a bar, or moving with the arrow keys, shows that period's value in every chart.
function setUpCharts(charts) {
  let current = -1;
  function select(index) {
    current = index;
    for (const chart of charts) {
      const columns = all(chart, ".column");
      columns.forEach((column, place) => column.classList.toggle("selected", place === index));
      chart.querySelector("output").value = columns[index]?.dataset.text ?? "";
    }
  }
  for (const chart of charts) {
    const plot = chart.querySelector(".plot"), columns = all(chart, ".column"), last = columns.length - 1;
    const announce = (value) => chart.querySelector("output").setAttribute("aria-live", value);
    plot.tabIndex = 0;
    plot.addEventListener("pointerover", (event) => select(columns.indexOf(event.target.closest(".column"))));
    plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && select(-1));
    plot.addEventListener("focus", () => { announce("polite"); select(current < 0 ? last : current); });
    plot.addEventListener("blur", () => announce("off"));
    plot.addEventListener("keydown", (event) => {
      const index = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last }[event.key];
      if (index === undefined) return;
      event.preventDefault();
      select(Math.max(0, Math.min(last, index)));
    });
  }
}

// A link to a step opens it, and takes the keyboard there.
function follow(hash) {
  const step = document.getElementById(hash.slice(1));
  if (!step?.matches("details")) return;
  reveal(step);
  step.querySelector("summary").focus({ preventScroll: true });
}

all(document, ".task").forEach(setUpTask);
setUpCharts(all(document, ".chart"));
document.addEventListener("click", (event) => event.target.hash && setTimeout(follow, 0, event.target.hash));
follow(location.hash);
