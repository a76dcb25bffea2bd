// Both pages can be read without their scripts. This one opens steps, and keeps the address on the open step.
"use strict";

function all(root, selector) {
  return [...root.querySelectorAll(selector)];
}

// Returns the messages that a task's steps hold, by their number.
function messagesOf(task) {
  const messages = all(task, ".content > .message, .offered > .message");
  return new Map(messages.map((message) => [Number(message.dataset.message), message]));
}

// Turns "0-41 44-44" into [[0, 41], [44, 44]].
function parseRanges(text) {
  return text.split(" ").filter(Boolean).map((range) => range.split("-").map(Number));
}

// The file holds a message once. A <details> with `data-copies` gets copies of its messages when they are wanted.
function fillWithCopies(details) {
  const list = details.querySelector(".copies");
  if (list.hasChildNodes()) return;
  const messages = messagesOf(details.closest(".task"));
  for (const [first, last] of parseRanges(details.dataset.copies)) {
    for (let number = first; number <= last; number++) {
      if (messages.has(number)) {
        list.append(copyOf(messages.get(number)));
      } else if (list.lastChild?.className !== "gap quiet") {
        const gap = document.createElement("p");
        gap.className = "gap quiet";
        gap.textContent = "This page leaves out the messages here.";
        list.append(gap);
      }
    }
  }
}

function copyOf(message) {
  const copy = message.cloneNode(true);
  copy.querySelector(".speaker").textContent = message.dataset.role;
  // What was an earlier turn's output is input here.
  for (const block of all(copy, "[data-place]")) delete block.dataset.place;
  return copy;
}

// Opens every <details> around an element, and the element if it is one.
function openAround(element) {
  for (let details = element.closest("details"); details; details = details.parentElement.closest("details")) {
    details.open = true;
  }
}

function reveal(step) {
  openAround(step);
  step.scrollIntoView({ block: "start" });
  uncover(step);
}

// Scrolls a part of a task out from under the toolbar, whose height depends on what the search has to say.
function uncover(element) {
  if (!element.closest(".timeline, .conversation")) return;
  const toolbar = element.closest(".task").querySelector(".toolbar");
  const covered = toolbar.getBoundingClientRect().bottom - element.getBoundingClientRect().top;
  if (covered > 0) window.scrollBy(0, -Math.ceil(covered));
}

// Makes the address a link to an element, or with null to the whole page. It adds no entry to the history.
function showInAddress(element) {
  history.replaceState(history.state, "", element ? `#${element.id}` : location.pathname + location.search);
}

// Opens the step that the address names, and moves the keyboard focus there.
function followAddress() {
  const step = document.getElementById(location.hash.slice(1));
  if (!step?.matches("details")) return;
  reveal(step);
  step.querySelector("summary").focus({ preventScroll: true });
}

function setUpTask(task) {
  for (const element of all(task, ".toolbar, .whole")) element.hidden = false;

  const button = task.querySelector(".toolbar button");
  button.addEventListener("click", () => {
    const open = button.textContent === "Open all";
    for (const step of all(task, ".step")) step.open = open;
    button.textContent = open ? "Close all" : "Open all";
    showInAddress(task.closest("details"));
  });

  // A click comes before the step opens or closes. The keyboard makes one too.
  task.addEventListener("click", (event) => {
    const step = event.target.closest(".step > summary")?.parentElement;
    if (!step || event.target.closest("a")) return;
    if (!step.open) {
      showInAddress(step);
    } else if (location.hash === `#${step.id}`) {
      showInAddress(task.closest("details"));
    }
  });

  task.addEventListener("focusin", ({ target }) => {
    if (target.matches(":focus-visible")) uncover(target);
  });

  task.addEventListener("toggle", ({ target }) => {
    if (target.open && target.matches("[data-copies]")) fillWithCopies(target);
  }, { capture: true });
}

all(document, ".task").forEach(setUpTask);
window.addEventListener("hashchange", followAddress);
document.addEventListener("click", (event) => {
  // A link to the present address causes no "hashchange". The timeout lets the browser make its own jump first.
  if (event.target.hash && event.target.hash === location.hash) setTimeout(followAddress, 0);
});
followAddress();
