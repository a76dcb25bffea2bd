// Both pages can be read without this script. It adds the find box.
"use strict";

function all(root, selector) {
  return [...root.querySelectorAll(selector)];
}

// Characters that Unicode normalization does not reduce to their plain form.
const PLAIN = {
  ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", ς: "σ",
  "‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "—": "-",
};

// Removes case and accents, which do not count in a search, as in `taskspan find`.
function fold(text) {
  const withoutAccents = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return withoutAccents.replace(/[^\0-\x7f]/g, (letter) => PLAIN[letter] ?? letter);
}

function escapeRegExp(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

// Returns a pattern for the words of `text` with any spacing between them, or null if there are no words.
function patternFor(text) {
  const words = fold(text).split(/\s+/).filter(Boolean);
  if (!words.length) return null;
  return new RegExp(words.map(escapeRegExp).join("\\s+"), "g");
}

// Folding can change a text's length. This gives the offset in `text` of each position in the folded text.
function unfoldedOffsets(text) {
  const offsets = [];
  let offset = 0;
  for (const letter of text) {
    const foldedLength = fold(letter).length;
    for (let count = 0; count < foldedLength; count++) offsets.push(offset);
    offset += letter.length;
  }
  return offsets;
}

// Returns a range for each match of the pattern in a text node.
function rangesIn(node, pattern) {
  const folded = fold(node.data);
  const matches = [...folded.matchAll(pattern)];
  if (!matches.length) return [];
  const offsets = folded === node.data.toLowerCase() ? null : unfoldedOffsets(node.data);

  function offsetInNode(index) {
    if (!offsets) return Math.min(index, node.length);
    return offsets[index] ?? node.length;
  }

  return matches.map((match) => new StaticRange({
    startContainer: node,
    startOffset: offsetInNode(match.index),
    endContainer: node,
    endOffset: offsetInNode(match.index + match[0].length),
  }));
}

function rangesInTask(task, pattern) {
  const nodes = all(task, ".text, .text > b").flatMap((element) => [...element.childNodes]);
  const textNodes = nodes.filter((node) => node.nodeType === Node.TEXT_NODE);
  return textNodes.flatMap((node) => rangesIn(node, pattern));
}

// Opens a step and every <details> around it, and scrolls to the step.
function reveal(step) {
  let details = step;
  while (details) {
    details.open = true;
    details = details.parentElement.closest("details");
  }
  step.scrollIntoView({ block: "start" });
}

// A browser that cannot highlight the text itself still marks the steps.
const highlight = window.Highlight ? new Highlight() : new Set();
CSS.highlights?.set("found", highlight);

// Shows a task's toolbar, and connects its find box and its "Open all" button.
function setUpTask(task) {
  const toolbar = task.querySelector(".toolbar");
  const box = toolbar.querySelector("input");
  const result = toolbar.querySelector("output");
  const button = toolbar.querySelector("button");
  const steps = all(task, ".step");
  let ranges = [];
  let matchingSteps = [];
  let current = -1; // The index in `matchingSteps` of the step that Enter opened last.
  toolbar.hidden = false;

  box.addEventListener("input", () => {
    for (const range of ranges) highlight.delete(range);
    for (const marked of all(task, ".found")) marked.classList.remove("found");

    const pattern = patternFor(box.value);
    ranges = pattern ? rangesInTask(task, pattern) : [];
    for (const range of ranges) {
      highlight.add(range);
      const container = range.startContainer.parentElement.closest(".step, .conversation .message");
      container?.classList.add("found");
    }
    matchingSteps = all(task, ".step.found");
    current = -1;

    if (!pattern) {
      result.value = "";
    } else if (matchingSteps.length) {
      result.value = `In ${matchingSteps.length} of ${steps.length} steps. Enter opens the next.`;
    } else {
      result.value = "In no step.";
    }
  });

  // Enter goes to the next match and Shift+Enter to the previous match. Both wrap around.
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !matchingSteps.length) return;
    if (!event.shiftKey) {
      current = (current + 1) % matchingSteps.length;
    } else if (current > 0) {
      current -= 1;
    } else {
      current = matchingSteps.length - 1;
    }
    const step = matchingSteps[current];
    reveal(step);
    result.value = `Match ${current + 1} of ${matchingSteps.length}: ${step.querySelector(".name").textContent}`;
  });

  button.addEventListener("click", () => {
    const open = button.textContent === "Open all";
    for (const step of steps) step.open = open;
    button.textContent = open ? "Close all" : "Open all";
  });
}

// A link to a step opens the step, and moves the keyboard focus there.
function follow(hash) {
  const step = document.getElementById(hash.slice(1));
  if (!step?.matches("details")) return;
  reveal(step);
  step.querySelector("summary").focus({ preventScroll: true });
}

all(document, ".task").forEach(setUpTask);
document.addEventListener("click", (event) => {
  const hash = event.target.hash;
  // The timeout lets the browser make its own jump first.
  if (hash) setTimeout(() => follow(hash), 0);
});
follow(location.hash);
