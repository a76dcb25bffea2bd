"""A day of a support agent's tasks for three shops, through the real client and the real tracing."""

import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

import taskspan
from taskspan._base.clock import DAY_SECONDS
from taskspan._demo import script
from taskspan._demo.agents import LEAD_MODEL, WORKER_MODEL, tool_definition
from taskspan._demo.cases import MAX_TURNS, POLICIES, PROMPTS, Order, ScriptedCase, ScriptedTurn, choose_case
from taskspan._demo.clock import Clock
from taskspan._demo.schedule import COSTLY_RELEASE, DemoConversation, conversations
from taskspan._sources.anthropic.transport import ClientError, http, scripted_client

_SEED = 2784
"""With this seed, even a short day has an outage, a wrong refund, a failed task and a costly one."""

_MAX_COST_USD = 0.10
_TIMEOUT_SECONDS = 30
_LOG_ENTRIES = 500


class SupportError(Exception):
    """Ends a task as failed."""


class PaymentDeclined(SupportError):
    pass


class OutOfTurns(SupportError):
    pass


class Day:
    """Plays the customers, the agent, the model and the tools of the day.

    Tasks run one at a time. `_task` draws a case, and `_respond` gives its turns one by one as the client's responses.
    All chance is seeded, so adding or moving a draw changes the later tasks.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._random = Random(_SEED)
        self._client = scripted_client(self._respond).with_options(max_retries=0, timeout=_TIMEOUT_SECONDS)
        self._turns: Iterator[ScriptedTurn] = iter(())
        self._order = Order.made_up(self._random)
        self._carrier_is_down = False
        self._declines_payment = False
        self._model_is_down = False
        self._is_costly_release = False
        self._is_prompt_cached = False

    async def run(self, tasks: int) -> AsyncIterator[taskspan.Run]:
        """Run `tasks` tasks, in conversations of up to three, and yield each task when it has ended."""
        day_start = time.time() - DAY_SECONDS
        done = 0
        async with self._client:
            for conversation in conversations(Random(_SEED)):
                self._clock.set(day_start + conversation.hour * 3600, conversation.release)
                conversation_id = f"chat-{1001 + done}"
                for seed in conversation.question_seeds:
                    done += 1
                    yield await self._task(f"ticket-{1000 + done}", conversation_id, conversation, Random(seed))
                    if done == tasks:
                        return

    async def _task(
        self, task_id: str, conversation_id: str, conversation: DemoConversation, situation: Random
    ) -> taskspan.Run:
        """Answer one question, and score the answer. A task that fails leaves the conversation's history as it was.

        `situation` draws the question, its faults and its scores. It is the same for every version and release.
        """
        self._order = conversation.order
        self._carrier_is_down = situation.random() < (0.8 if conversation.is_in_outage else 0.1)
        self._declines_payment = situation.random() < 0.1
        self._model_is_down = situation.random() < 0.015
        case = choose_case(situation, self._order, conversation.version, carrier_is_down=self._carrier_is_down)
        system = PROMPTS[conversation.version]
        self._is_costly_release = conversation.release == COSTLY_RELEASE
        if self._is_costly_release:
            system = f"The time is {time.strftime('%H:%M:%S', time.gmtime(self._clock.now()))}. {system}"
        # The shop is taken to be so busy that a prompt which never changes is always in the cache.
        self._is_prompt_cached = not self._is_costly_release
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
                conversation_id=conversation_id,
                user_id=conversation.user_id,
                labels={"tenant": conversation.tenant},
                prompt_version=conversation.version,
                max_turns=MAX_TURNS,
                max_cost_usd=_MAX_COST_USD,
            ) as run,
        ):
            run.result = await self._converse(LEAD_MODEL, system, messages, tools)
            conversation.messages = messages
            is_answered = True
        self._clock.wait(self._random.uniform(10, 60))
        self._score(run, case, is_answered, situation)
        return run

    def _score(self, run: taskspan.Run, case: ScriptedCase, is_answered: bool, random: Random) -> None:
        """Have a judge grade each answer, and let some customers give a thumb, more often when they are unhappy."""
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
        if self._model_is_down:
            self._clock.wait(_TIMEOUT_SECONDS)
            raise http.ReadTimeout("the scripted model did not answer")
        turn = next(self._turns)
        blocks = [script.text_block(turn.text)] if turn.text else []
        if turn.tool:
            blocks.append(script.tool_block(turn.tool, turn.arguments or {}))
        message = script.message(body, blocks, turn.stop_reason, is_prompt_cached=self._is_prompt_cached)
        self._is_prompt_cached = True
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
        answer = f"at the depot in {self._order.city}"
        if self._is_costly_release:
            log = (f"scan {number} was read on the sorting belt and passed on" for number in range(_LOG_ENTRIES))
            answer += ". The carrier's log: " + "; ".join(log)
        return answer

    async def parcel_history(self, parcel: str) -> list[str]:
        """List the scans of a parcel so far."""
        self._wait_about(0.2)
        return ["Monday: left the warehouse", f"Wednesday: reached the depot in {self._order.city}"]

    async def refund(self, order_id: str) -> dict[str, str]:
        """Pay an order's price back."""
        self._wait_about(1.1)
        if self._declines_payment:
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
