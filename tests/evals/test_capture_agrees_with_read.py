"""Random tasks, run through the real client, give the same `Task` from `capture()` and from `read()`."""

import dataclasses
import random
from contextlib import suppress

import anthropic
import pytest
from support.api import HELLO, MODEL, Api, error, message, request, tool_result, tool_use, turn

import taskspan

TASKS_PER_SEED = 8
MAX_DEPTH = 3


class Broken(Exception):
    pass


@taskspan.tool
def measured(n, fails=False):
    if fails:
        raise Broken
    return {"n": n} if n else None


@taskspan.tool
def pages(count):
    yield from range(count)


class RandomTask:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.api = Api()
        self.client = self.api.client()
        self.depth = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def labels(self):
        return {name: self.pick("a", "b", 1, 2.5, True) for name in self.random.sample("xyz", self.pick(0, 1, 2))}

    def run(self, task_id):
        state = self.agent(task_id=task_id, may_pause=True)
        while state:
            state = self.agent(resume=state, may_pause=True)
        if self.pick(True, False):
            self.score(task=task_id)

    def agent(self, may_pause=False, **options):
        """Gives the state if the agent paused."""
        options |= {
            "user_id": self.pick(None, None, "ana", "bo"),
            "conversation_id": self.pick(None, None, "c-1", "c-2"),
            "prompt_version": self.pick(None, "v1", "v2"),
            "labels": self.labels(),
            "max_turns": self.pick(None, 1, 2),
            "max_cost_usd": self.pick(None, 0.0002),
            "brief": self.pick("Refund", {"order": 1}),
        }
        with suppress(Broken), taskspan.agent(self.pick("clerk", "cashier"), **options) as run:
            self.depth += 1
            steps = [self.label, self.score, self.tool, self.failing_call, self.conversation, self.server_tools]
            if self.depth < MAX_DEPTH:
                steps += [self.agent, self.agent, self.agent_in_tool]
            for step in self.random.choices(steps, k=self.random.randrange(6)):
                step()
            self.depth -= 1
            ending = self.pick("returns", "returns", "says nothing", "fails", "pauses")
            if ending == "fails":
                raise Broken
            if ending == "returns":
                run.result = self.pick("done", [1, 2], 0)
            if ending == "pauses" and may_pause:
                return run.pause()
        return None

    def agent_in_tool(self):
        taskspan.tool(name="delegate")(lambda: self.agent())()

    def label(self):
        taskspan.label(user_id=self.pick(None, "cy"), **self.labels())

    def score(self, task=None):
        value = self.pick(True, False, 1, 0.5, "kind")
        taskspan.score(self.pick("tone", "solved"), value, scorer=self.pick(None, "judge"), task=task)

    def tool(self):
        if self.pick(True, False, False):
            list(pages(self.pick(0, 2)))
            return
        for _ in range(self.pick(1, 1, 3)):
            with suppress(Broken):
                measured(self.pick(0, 1), fails=self.pick(True, False, False))

    def ask(self, *content, messages=HELLO):
        stop = None if content else self.pick("end_turn", "end_turn", "max_tokens")
        model = self.pick(MODEL, MODEL, MODEL, "unpriced-model")
        tokens = {name: self.random.randrange(1, 50) for name in ("input", "output", "read", "write")}
        self.api.replies.append(message(*content, stop=stop, model=model, **tokens))
        if self.pick(True, False, False):
            with self.client.messages.stream(**request(model=model, messages=messages)) as stream:
                return stream.get_final_message()
        return self.client.messages.create(**request(model=model, messages=messages))

    def failing_call(self):
        self.api.replies.append(error(529, "overloaded_error"))
        with pytest.raises(anthropic.APIStatusError):
            self.client.messages.create(**request())

    def conversation(self):
        """The model asks for tools in parallel. Those named `inferred` are known only from their results."""
        asked = [tool_use(self.pick("measured", "inferred", "inferred"), n=n) for n in range(self.pick(0, 1, 3))]
        reply = self.ask(*asked)
        results = []
        for block in self.random.sample(asked, len(asked)):
            if block["name"] == "measured":
                measured(**block["input"])
            results.append(tool_result(block, f"result {block['input']['n']}", is_error=self.pick(True, False, False)))
        self.ask(messages=[*HELLO, *turn(reply, *results)])

    def server_tools(self):
        blocks = []
        for query in range(self.pick(1, 3)):
            call = tool_use("web_search", query=str(query)) | {"type": "server_tool_use"}
            blocks += [call, {"type": "web_search_tool_result", "tool_use_id": call["id"], "content": []}]
        self.ask(*blocks)


@pytest.mark.parametrize("seed", range(5))
def test_capture_and_read_agree_on_every_field(otel, folder, seed):
    otel.instrument(content="raw")
    tasks = RandomTask(seed)
    with taskspan.capture() as captured:
        for number in range(TASKS_PER_SEED):
            tasks.run(f"task-{number}")
    # A back end gives spans back in any order.
    spans = tasks.random.sample(otel.spans(), len(otel.spans()))
    taskspan.JSONLExporter(folder).export(spans)

    last_parts = {task.task_id: dataclasses.asdict(task) for task in captured.tasks}
    stored = {task.task_id: dataclasses.asdict(task) for task in taskspan.read(folder)}
    assert len(last_parts) == len(stored) == TASKS_PER_SEED
    assert not "\n".join(differences(last_parts, stored))


def differences(captured, stored, path=""):
    """Names each field that differs, since a whole task is too long to compare by eye."""
    if isinstance(captured, dict) and isinstance(stored, dict) and captured.keys() == stored.keys():
        for name in captured:
            yield from differences(captured[name], stored[name], f"{path}.{name}")
    elif isinstance(captured, tuple) and isinstance(stored, tuple) and len(captured) == len(stored):
        for index, pair in enumerate(zip(captured, stored, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif captured != stored:
        yield f"{path}: captured {captured!r}, read {stored!r}"


def test_a_subagent_inherits_from_the_agent_above_it_and_never_from_a_sibling(otel, folder):
    with taskspan.capture() as captured, taskspan.agent("desk"):
        with taskspan.agent("first", user_id="ana", labels={"shelf": "a"}):
            pass
        with taskspan.agent("second"):
            pass
        taskspan.label(tenant="acme")
    taskspan.JSONLExporter(folder).export(otel.spans())

    for (task,) in (captured.tasks, taskspan.read(folder)):
        assert [(each.user_id, each.labels) for each in (task, *task.subagents)] == [
            (None, {"tenant": "acme"}),
            ("ana", {"shelf": "a", "tenant": "acme"}),
            (None, {"tenant": "acme"}),
        ]
