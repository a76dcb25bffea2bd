"""A day of a support agent's tasks for three shops, through the real client and the real tracing."""

import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any

import taskspan
from taskspan._demo import script
from taskspan._demo.agents import LEAD_MODEL, WORKER_MODEL, tool_definition
from taskspan._demo.cases import MAX_TURNS, POLICIES, PROMPTS, Order, ScriptedCase, ScriptedTurn, choose_case
from taskspan._demo.clock import Clock
from taskspan._sources.anthropic.transport import ClientError, http, scripted_client

_SEED = 7
_TENANT_WEIGHTS = {"acme": 5, "globex": 3, "initech": 2}
_USERS_PER_TENANT = 20
_MAX_COST_USD = 0.10
_TIMEOUT_SECONDS = 30

# In hours from the start of the day. The last conversation has to be over by now.
_FIRST_START = 0.25
_BUSIEST = 14
_LAST_START = 23.6
# Between these hours, the carrier is mostly down.
_OUTAGE_START = 7
_OUTAGE_END = 10
# From this hour on, most conversations get prompt v2.
_ROLLOUT = 13


class SupportError(Exception):
    """Ends a task as failed."""


class PaymentDeclined(SupportError):
    pass


class OutOfTurns(SupportError):
    pass


@dataclass
class DemoConversation:
    """One customer's chat about one order. Each question in it is a task, which starts from the earlier `messages`."""

    id: str
    tenant: str
    user_id: str
    version: str
    hour: float
    order: Order
    messages: list[Any] = field(default_factory=list)


class Day:
    """Plays the customers, the agent, the model and the tools of the day.

    Tasks run one at a time. `_task` draws a case, and `_respond` gives its turns one by one as the client's responses.
    All chance comes from one seeded generator, so adding or moving a draw changes every later task.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._random = Random(_SEED)
        self._client = scripted_client(self._respond).with_options(max_retries=0, timeout=_TIMEOUT_SECONDS)
        self._turns: Iterator[ScriptedTurn] = iter(())
        self._order = Order.made_up(self._random)
        self._carrier_is_down = False

    async def run(self, tasks: int) -> AsyncIterator[taskspan.Run]:
        """Run `tasks` tasks, in conversations of up to three, and yield each task when it has ended."""
        day_start = time.time() - 24 * 3600
        done = 0
        async with self._client:
            while done < tasks:
                conversation = self._conversation(done)
                self._clock.set(day_start + conversation.hour * 3600)
                questions = self._random.choice((1, 1, 1, 2, 2, 3))
                for _ in range(min(questions, tasks - done)):
                    done += 1
                    yield await self._task(f"ticket-{1000 + done}", conversation)

    def _conversation(self, number: int) -> DemoConversation:
        """Draw who writes, at what hour, and which version of the prompt answers."""
        random = self._random
        (tenant,) = random.choices(list(_TENANT_WEIGHTS), list(_TENANT_WEIGHTS.values()))
        hour = random.uniform(_FIRST_START, _LAST_START)
        if random.random() < 0.4:
            hour = random.triangular(_FIRST_START, _LAST_START, _BUSIEST)
        v2_share = 0.85 if hour > _ROLLOUT else 0.15
        version = "v2" if random.random() < v2_share else "v1"
        user_id = f"{tenant}-{random.randint(1, _USERS_PER_TENANT):02}"
        return DemoConversation(f"chat-{1001 + number}", tenant, user_id, version, hour, Order.made_up(random))

    async def _task(self, task_id: str, conversation: DemoConversation) -> taskspan.Run:
        """Answer one question, and score the answer. A task that fails leaves the conversation's history as it was."""
        self._order = conversation.order
        outage_chance = 0.8 if _OUTAGE_START < conversation.hour < _OUTAGE_END else 0.06
        self._carrier_is_down = self._random.random() < outage_chance
        case = choose_case(self._random, self._order, conversation.version, carrier_is_down=self._carrier_is_down)
        self._turns = iter(case.turns)
        messages = [*conversation.messages, {"role": "user", "content": case.question}]
        tools: list[Callable[..., Any]] = [self.find_order, self.track_parcel, self.parcel_history]
        tools += [self.refund, self.list_orders, self.ask_policy]
        is_answered = False
        with (
            suppress(SupportError, ClientError),
            taskspan.agent(
                "support",
                brief=case.question,
                task_id=task_id,
                conversation_id=conversation.id,
                user_id=conversation.user_id,
                labels={"tenant": conversation.tenant},
                prompt_version=conversation.version,
                max_turns=MAX_TURNS,
                max_cost_usd=_MAX_COST_USD,
            ) as run,
        ):
            run.result = await self._converse(LEAD_MODEL, PROMPTS[conversation.version], messages, tools)
            conversation.messages = messages
            is_answered = True
        self._clock.wait(self._random.uniform(10, 60))
        self._score(run, case, is_answered)
        return run

    def _score(self, run: taskspan.Run, case: ScriptedCase, is_answered: bool) -> None:
        """Have a judge grade each answer, and let some customers give a thumb, more often when they are unhappy."""
        random = self._random
        complaint = case.complaint if is_answered else "I got no answer"
        if is_answered:
            grade = random.uniform(0.1, 0.5) if complaint else random.uniform(0.7, 1)
            taskspan.score("helpfulness", round(grade, 2), task=run, scorer="judge")
        feedback_chance = 0.7 if complaint else 0.4
        if random.random() < feedback_chance:
            is_pleased = not complaint and random.random() < 0.95
            taskspan.score("thumbs", is_pleased, task=run, comment=complaint or None, scorer="customer")

    async def _converse(self, model: str, system: str, messages: list[Any], tools: list[Callable[..., Any]]) -> str:
        """Call the model and its tools until it answers in text. Each turn is appended to `messages`."""
        by_name = {tool.__name__: tool for tool in tools}
        definitions: list[Any] = [tool_definition(tool) for tool in tools]
        for _ in range(MAX_TURNS):
            reply = await self._client.messages.create(
                model=model,
                max_tokens=1024,
                system=system,
                messages=messages,
                tools=definitions,
                cache_control={"type": "ephemeral"},
            )
            messages.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})
            call = reply.content[-1]
            if call.type != "tool_use":
                return " ".join(block.text for block in reply.content if block.type == "text")
            result: dict[str, Any] = {"type": "tool_result", "tool_use_id": call.id}
            try:
                value = await taskspan.call_tool(call, by_name[call.name])
                result["content"] = json.dumps(value, ensure_ascii=False)
            except TimeoutError as error:
                result |= {"content": str(error), "is_error": True}
            messages.append({"role": "user", "content": [result]})
        raise OutOfTurns(f"no answer after {MAX_TURNS} turns")

    async def _respond(self, body: dict[str, Any]) -> dict[str, Any]:
        """Stand in for the API: answer with the case's next turn or, now and then, time out."""
        if self._random.random() < 0.004:
            self._clock.wait(_TIMEOUT_SECONDS)
            raise http.ReadTimeout("the scripted model did not answer")
        turn = next(self._turns)
        blocks = [script.text_block(turn.text)] if turn.text else []
        if turn.tool:
            blocks.append(script.tool_block(turn.tool, turn.arguments or {}))
        message = script.message(body, blocks, turn.stop_reason)
        seconds_to_start = 0.9 if body["model"] == LEAD_MODEL else 0.3
        seconds_to_write = 0.015 * message["usage"]["output_tokens"]
        self._wait_about(seconds_to_start + seconds_to_write)
        return message

    def _wait_about(self, seconds: float) -> None:
        self._clock.wait(seconds * self._random.lognormvariate(0, 0.3))

    # The tools. Their docstrings are what the model is told.

    async def find_order(self, order_id: str) -> dict[str, Any]:
        """Look up an order by its id, or the customer's latest."""
        self._wait_about(0.12)
        order = self._order
        return {"order_id": order.id, "item": order.item, "price_eur": order.price, "parcel": order.parcel}

    async def track_parcel(self, parcel: str) -> str:
        """Ask the carrier where a parcel is now."""
        if self._carrier_is_down:
            self._clock.wait(3)
            raise TimeoutError(f"the carrier did not answer for {parcel}")
        self._wait_about(0.6)
        return f"at the depot in {self._order.city}"

    async def parcel_history(self, parcel: str) -> list[str]:
        """List the scans of a parcel so far."""
        self._wait_about(0.2)
        return ["Monday: left the warehouse", f"Wednesday: reached the depot in {self._order.city}"]

    async def refund(self, order_id: str) -> dict[str, str]:
        """Pay an order's price back."""
        self._wait_about(1.1)
        if self._random.random() < 0.04:
            raise PaymentDeclined(f"the payment provider declined the refund of {order_id}")
        return {"order_id": order_id, "status": "refunded"}

    async def list_orders(self, period: str) -> str:
        """List the customer's orders of a period."""
        count = 12 if period == "last month" else 500
        self._wait_about(0.2 + count / 500)
        return "; ".join(f"B-{1000 + number} office supplies, delivered and paid in full" for number in range(count))

    async def ask_policy(self, topic: str) -> str:
        """Ask the policy agent what the shop's rules say."""
        with taskspan.agent("policy", brief=topic) as run:
            messages = [{"role": "user", "content": f"What is our policy on {topic}?"}]
            answer = await self._converse(WORKER_MODEL, script.POLICY, messages, [self.read_policy])
            run.result = answer
        return answer

    async def read_policy(self, topic: str) -> str:
        """Read the shop's policy on a topic."""
        self._wait_about(0.05)
        return POLICIES[topic]
