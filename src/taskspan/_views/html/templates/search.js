// A task's search box. It marks the steps that have a text, says what became of the text, and goes to each match.

const MAX_HIGHLIGHTS_IN_A_TEXT = 200;

// A browser that cannot highlight the text itself still marks the steps.
const highlight = window.Highlight ? new Highlight() : new Set();
CSS.highlights?.set("found", highlight);

class Search {
  constructor(task) {
    this.task = task;
    this.data = JSON.parse(task.dataset.search);
    this.rows = new Map(all(task, ".step").map((row) => [row.dataset.step, row]));
    this.messages = messagesOf(task);
    this.position = task.querySelector(".toolbar output");
    this.verdict = task.querySelector(".toolbar .verdict");
    this.pattern = null;
    this.found = [];
    this.current = -1; // The index in `found` of the step that Enter opened last.
    this.ranges = [];
    // Only a text that comes into view is highlighted, since one letter can match a million times.
    this.observer = new IntersectionObserver((entries) => this.highlightVisible(entries));

    const box = task.querySelector(".toolbar input");
    box.addEventListener("input", () => this.search(box.value));
    box.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.found.length) this.move(event.shiftKey ? -1 : 1);
    });
    task.addEventListener("toggle", () => this.renewHighlights(), { capture: true });
  }

  search(text) {
    this.pattern = patternFor(text);
    const isMatch = (element) => Boolean(this.pattern) && matches(element, this.pattern);
    const numbers = [...this.messages.keys()].filter((number) => isMatch(this.messages.get(number)));
    const steps = this.data.steps.map((step) => this.withPlaces(step, numbers, isMatch));

    // A step is also marked for its row, such as its name, and for the attributes of the application's own span.
    const ids = new Set(steps.filter((step) => step.places.size).map((step) => step.id));
    this.found = [];
    for (const [id, row] of this.rows) {
      const isFound = ids.has(id) || all(row, ":scope > .row, [data-place=attributes]").some(isMatch);
      row.classList.toggle("found", isFound);
      if (isFound) this.found.push(row);
    }
    const numberSet = new Set(numbers);
    for (const message of all(this.task, ".conversation .turn > .message")) {
      message.classList.toggle("found", numberSet.has(Number(message.dataset.message)));
    }

    this.current = -1;
    if (!this.pattern) {
      this.position.value = "";
    } else if (this.found.length) {
      this.position.value = `In ${this.found.length} of ${this.rows.size} steps. Enter opens the next.`;
    } else {
      this.position.value = "In no step.";
    }
    this.showVerdict(steps);
    this.renewHighlights();
  }

  // Adds to a step the places in which it has the text. `numbers` are those of the messages that match.
  withPlaces(step, numbers, isMatch) {
    const elements = all(this.rows.get(step.id), "[data-place]").filter(isMatch);
    const places = new Set(elements.map((element) => element.dataset.place));
    if (step.kind !== "model") return { ...step, places };
    if (includesAny(step.ownPrompts, numbers)) places.add("prompt");
    if (includesAny(step.input, numbers)) places.add("model input");
    return { ...step, places, isInSystemPrompt: numbers.includes(step.system) };
  }

  showVerdict(steps) {
    this.verdict.replaceChildren();
    this.task.querySelector(".dropped")?.classList.remove("dropped");
    if (!this.pattern) return;
    if (!this.data.hasAllSteps || this.task.querySelector(".more")) {
      this.verdict.append("This page has only a part of the task, so it cannot tell where the text was dropped.");
      return;
    }
    const first = firstSeen(steps);
    if (!first) {
      if (this.data.hasGaps) this.verdict.append("Some content is cut, missing or not recorded, and may have it. ");
      if (this.data.isMasked) this.verdict.append("Some values are masked, and are found only by their pseudonyms.");
      return;
    }
    this.verdict.append("First in ", this.linkTo(first), ". ");
    const { isAnswered, dropper } = traceFact(steps, this.data.isComplete);
    if (isAnswered) {
      this.verdict.append("It reached the final answer.");
    } else if (dropper) {
      this.verdict.append("Dropped by ", this.linkTo(dropper), ".");
      this.rows.get(dropper.id).classList.add("dropped");
    } else {
      this.verdict.append("Cannot tell whether it was passed on.");
    }
  }

  linkTo(step) {
    const link = document.createElement("a");
    link.href = `#${this.rows.get(step.id).id}`;
    link.textContent = `${step.label} (${step.id})`;
    return link;
  }

  renewHighlights() {
    this.observer.disconnect();
    for (const range of this.ranges.splice(0)) highlight.delete(range);
    if (!this.pattern) return;
    const selector = ".step.found > .row .text, .step[open] > .content .text, .message.found .text";
    for (const element of all(this.task, selector)) this.observer.observe(element);
  }

  highlightVisible(entries) {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !this.pattern) continue;
      this.observer.unobserve(target);
      for (const range of rangesIn(target, this.pattern, MAX_HIGHLIGHTS_IN_A_TEXT)) {
        highlight.add(range);
        this.ranges.push(range);
      }
    }
  }

  // Goes to the next step that has the text, or with -1 to the previous one. Both wrap around.
  move(direction) {
    if (direction < 0 && this.current <= 0) this.current = this.found.length;
    this.current = (this.current + direction) % this.found.length;
    const row = this.found[this.current];
    this.position.value = `Match ${this.current + 1} of ${this.found.length}: ${row.querySelector(".name").textContent}`;
    reveal(row);
    showInAddress(row);

    // A turn may have the text only in its history, which is drawn on request.
    const history = row.querySelector(".whole");
    if (history && !this.firstMatch(row)) fillWithCopies(history);
    const match = this.firstMatch(row);
    if (match) scrollToMatch(match);
  }

  firstMatch(row) {
    for (const element of [...all(row, ".content > :not(.removed) .text"), ...all(row, ".row .text")]) {
      const [range] = rangesIn(element, this.pattern, 1);
      if (range) return range;
    }
    return null;
  }
}

// Whether ranges of message numbers, such as "0-41 44-44", include one of `numbers`.
function includesAny(ranges, numbers) {
  return parseRanges(ranges).some(([first, last]) => numbers.some((number) => first <= number && number <= last));
}

// Brings a match to the middle of the window. A long value has a box of its own, which is scrolled first.
function scrollToMatch(match) {
  const range = new Range();
  range.setStart(match.startContainer, match.startOffset);
  range.setEnd(match.endContainer, match.endOffset);
  const element = match.startContainer.parentElement;
  openAround(element);
  const box = element.closest(".value");
  box?.scrollBy(0, range.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2);
  window.scrollBy(0, range.getBoundingClientRect().top - window.innerHeight / 2);
}

for (const task of all(document, ".task")) new Search(task);
