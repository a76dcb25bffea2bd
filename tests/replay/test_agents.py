"""Each running agent gets the answers of the recorded one that it stands for."""

import asyncio
import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.api import Api, ask

import taskspan
from taskspan import ReplayMiss, record, replay

serial = itertools.count()


@taskspan.tool
async def poll(job):
    return next(serial)


@taskspan.agent("worker")
async def worker(brief):
    return await poll("same")


async def two_workers():
    async with taskspan.agent("boss"):
        return await asyncio.gather(worker("north"), worker("south"))


plans = st.lists(
    st.tuples(st.sampled_from(["a", "b"]), st.lists(st.sampled_from("xy"), max_size=5), st.booleans()),
    min_size=2,
    max_size=6,
)


async def run_shuffled(plan, random, by_request):
    """Agents share names and calls. What tells them apart is their brief or, with none, their first request."""

    async def pause():
        for _ in range(random.randrange(3)):
            await asyncio.sleep(0)

    async def calls(jobs):
        return [await pause() or await poll(job) for job in jobs]

    async def one(number, name, jobs, has_helper):
        await pause()
        async with taskspan.agent(name, brief=None if by_request else number):
            if by_request:
                await ask(Api().async_client(), system=f"You are {number}.")
            helper = [taskspan.agent("helper")(calls)(jobs)] if has_helper else []
            return number, await asyncio.gather(calls(jobs), *helper)

    async with taskspan.agent("boss"):
        work = [one(number, *each) for number, each in enumerate(plan)]
        random.shuffle(work)
        return dict(await asyncio.gather(*work))


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(plans, st.randoms(use_true_random=True), st.booleans(), st.sampled_from(["live", "recorded"]))
def test_shuffled_concurrent_agents_always_get_their_recorded_results(plan, random, by_request, model):
    with tempfile.TemporaryDirectory() as folder:
        with record(Path(folder, "tape")):
            recorded = asyncio.run(run_shuffled(plan, random, by_request))
        for _ in range(2):
            with replay(Path(folder, "tape"), model=model):
                assert asyncio.run(run_shuffled(plan, random, by_request)) == recorded


@pytest.fixture
def south(tape):
    with record(tape):
        return asyncio.run(two_workers())[1]


def test_a_subagent_runs_without_its_parents(tape, south):
    with replay(tape):
        assert asyncio.run(worker("south")) == south


def test_with_a_new_brief_it_has_to_be_picked(tape, south):
    with pytest.raises(ReplayMiss, match="different answers in worker#1, worker#2"), replay(tape):
        asyncio.run(worker("far south"))
    with replay(tape, agent="worker#2"):
        assert asyncio.run(worker("far south")) == south


def test_a_picked_agent_answers_code_that_opens_no_agent(tape, south):
    with replay(tape, agent="worker#2"):
        assert asyncio.run(poll("same")) == south


def test_an_unknown_agent_lists_those_there_are(tape, south):
    with pytest.raises(ValueError, match="it has boss, worker#1, worker#2"), replay(tape, agent="wroker"):
        pass
