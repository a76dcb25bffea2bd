// Follows a text through a task by the rules of `taskspan find`, which `_reading/analysis/fact_trace.py` explains.
// Keep the two alike. The steps come from `search.py`, and nothing here touches the page.

// The places in a step that hold what it was given. Every other place holds what came out of it.
const INPUTS = new Set(["brief", "tool arguments", "prompt", "model input"]);
const PASSED_ON = ["model output", "agent result", "tool result", "error"];

// Each step has `places`, the set of its places with the text, and a model call also has `isInSystemPrompt`.
// Returns the step that dropped the text, and whether the final answer has it.
function traceFact(steps, isComplete) {
  // The steps directly inside each agent or tool, by their end. `null` has the outermost steps.
  const inside = new Map([[null, []], ...steps.map((step) => [step.id, []])]);
  for (const step of [...steps].sort(byEnd)) inside.get(step.owner).push(step);

  const flows = new Map();

  function lastPassed(owner) {
    const answer = inside.get(owner).findLast((step) => step.kind !== "tool");
    return answer ? flows.get(answer.id).passed : null;
  }

  // Children come first, since a step's flow depends on theirs. `passed` is null where the trace cannot tell.
  for (const step of [...steps].reverse()) {
    const flow = { passed: null, isInBrief: step.places.has("brief") };
    if (PASSED_ON.some((place) => step.places.has(place))) {
      flow.passed = true;
    } else if (step.isJudgedByLastStep) {
      flow.passed = lastPassed(step.id);
    } else if (step.isOutputKnown) {
      flow.passed = false;
    }
    if (step.kind === "model") {
      const isElsewhere = [...step.places].some((place) => place !== "prompt");
      flow.received = step.isInSystemPrompt || isElsewhere;
      flow.isOnlyInPrompt = step.isInSystemPrompt && !isElsewhere;
    } else {
      flow.received = flow.isInBrief || inside.get(step.id).some((inner) => flows.get(inner.id).passed);
      flow.isOnlyInPrompt = false;
    }
    flows.set(step.id, flow);
  }

  const isAnswered = isComplete && lastPassed(null) === true;
  const drops = innermost(suspects(inside, flows), steps, flows);
  return { isAnswered, dropper: isAnswered ? undefined : drops[0] };
}

function byEnd(a, b) {
  return a.end - b.end || b.depth - a.depth;
}

// Returns the steps that received the text and did not pass it on. Of an agent's turns, only the last can be one.
function suspects(inside, flows) {
  const found = [];
  for (const [owner, steps] of inside) {
    // The code around a step may pass on what the step itself left out.
    if (flows.get(owner)?.passed) continue;
    const receivers = steps.filter((step) => flows.get(step.id).received);
    found.push(...receivers.filter((step) => step.kind !== "model"));
    const turn = receivers.findLast((step) => step.kind === "model");
    if (!turn || turn.isWaiting) continue;
    // Nor is the text lost with a turn if the agent then puts it in a subagent's brief.
    const isBriefedLater = receivers.some((step) => flows.get(step.id).isInBrief && step.start >= turn.end);
    if (!isBriefedLater) found.push(turn);
  }
  const drops = found.filter((step) => flows.get(step.id).passed === false);
  return drops.sort((a, b) => flows.get(a.id).isOnlyInPrompt - flows.get(b.id).isOnlyInPrompt || byEnd(a, b));
}

// Leaves out each drop that has a step inside it which dropped the text or cannot be judged.
function innermost(drops, steps, flows) {
  const above = new Set();
  for (const step of [...steps].reverse()) {
    const flow = flows.get(step.id);
    const isUnknown = flow.received && flow.passed === null;
    const isDrop = drops.includes(step) && !flow.isOnlyInPrompt;
    if (isUnknown || isDrop || above.has(step.id)) above.add(step.owner);
  }
  return drops.filter((step) => !above.has(step.id));
}

// Returns the step where the text first appears. At one instant, what came out precedes what went in.
function firstSeen(steps) {
  const sightings = steps.flatMap((step) => [...step.places].map((place) => {
    const goesIn = INPUTS.has(place) && step.start !== step.end;
    return { step, goesIn, time: goesIn ? step.start : step.end, depth: goesIn ? step.depth : -step.depth };
  }));
  sightings.sort((a, b) => a.time - b.time || a.goesIn - b.goesIn || a.depth - b.depth);
  return sightings[0]?.step;
}
