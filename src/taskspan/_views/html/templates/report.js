// The report's own script, which follows page.js. The report can be read without it.

// Pointing at a bar, or moving with the arrow keys, shows that period's value in every chart.
function setUpCharts(charts) {
  let current = -1; // The index of the selected period, or -1 for none.

  function select(index) {
    current = index;
    for (const chart of charts) {
      const columns = all(chart, ".column");
      columns.forEach((column, position) => column.classList.toggle("selected", position === index));
      chart.querySelector("output").value = columns[index]?.dataset.text ?? "";
    }
  }

  for (const chart of charts) {
    const plot = chart.querySelector(".plot");
    const output = chart.querySelector("output");
    const columns = all(chart, ".column");
    const last = columns.length - 1;
    plot.tabIndex = 0;
    plot.addEventListener("pointerover", (event) => select(columns.indexOf(event.target.closest(".column"))));
    plot.addEventListener("pointerleave", (event) => {
      // A finger leaves as soon as it is lifted, and its selection should stay.
      if (event.pointerType === "mouse") select(-1);
    });
    // A screen reader announces the value of the focused chart only.
    plot.addEventListener("focus", () => {
      output.setAttribute("aria-live", "polite");
      select(current < 0 ? last : current);
    });
    plot.addEventListener("blur", () => output.setAttribute("aria-live", "off"));
    plot.addEventListener("keydown", (event) => {
      const indexByKey = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last };
      const index = indexByKey[event.key];
      if (index === undefined) return;
      event.preventDefault();
      select(Math.max(0, Math.min(last, index)));
    });
  }
}

// The address names the open task, so that Back leads from a task to the list. So does Escape.
function setUpWorstTasks(entries) {
  function entryInAddress() {
    // The id of a step starts with that of its task.
    const id = location.hash.match(/^#(task-\d+)/)?.[1];
    return entries.find((entry) => entry.id === id);
  }

  function closeAllBut(wanted) {
    const others = entries.filter((entry) => entry.open && entry !== wanted);
    for (const entry of others) entry.open = false;
    if (wanted) {
      wanted.open = true;
    } else {
      others[0]?.querySelector("summary").focus();
    }
  }

  function openTask(entry) {
    // Going from one task to another adds nothing to the history, so the list stays one step back.
    if (entryInAddress()) {
      history.replaceState(null, "", `#${entry.id}`);
    } else {
      history.pushState(null, "", `#${entry.id}`);
    }
    closeAllBut(entry);
    entry.scrollIntoView({ block: "start" });
  }

  function showList() {
    if (entryInAddress()) history.pushState(null, "", location.pathname + location.search);
    closeAllBut(null);
  }

  for (const entry of entries) {
    entry.querySelector("summary").addEventListener("click", (event) => {
      event.preventDefault();
      if (entry.open) {
        showList();
      } else {
        openTask(entry);
      }
    });
  }
  window.addEventListener("popstate", () => closeAllBut(entryInAddress()));
  document.addEventListener("keydown", (event) => {
    // In a search box that holds text, Escape clears the text.
    if (event.key === "Escape" && !event.target.value) showList();
  });
  closeAllBut(entryInAddress());
}

setUpCharts(all(document, ".chart"));
setUpWorstTasks(all(document, ".ranked"));
