import hashlib

import pytest
from support.api import Api, ask, text

CACHED = {"cache_control": {"type": "ephemeral"}}
SEARCH = {"name": "search", "description": "Finds pages", "input_schema": {"type": "object"}}
FETCH = {"name": "fetch", "input_schema": {"type": "object"}}


@pytest.fixture
def hashed(otel):
    def hashed(**fields):
        ask(Api().client(), **fields)
        return otel.chats[-1].attributes.get("taskspan.tools.hash" if "tools" in fields else "taskspan.prompt.hash")

    return hashed


def test_the_hashes_are_the_same_in_every_release(hashed):
    assert hashed(system="Be brief.") == hashlib.sha256(b"Be brief.").hexdigest()[:16]
    tools = b'[{"input_schema":{"type":"object"},"name":"fetch"}]'
    assert hashed(tools=[FETCH]) == hashlib.sha256(tools).hexdigest()[:16]


def test_the_form_of_a_prompt_does_not_count(hashed):
    assert hashed(system="Be brief.") == hashed(system=[text("Be brief.") | CACHED]) != hashed(system="Be bold.")


def test_key_order_and_cache_markers_do_not_count(hashed):
    assert hashed(tools=[SEARCH]) == hashed(tools=[dict(reversed(SEARCH.items())) | CACHED])


def test_a_description_and_the_order_of_tools_count(hashed):
    lists = ([SEARCH, FETCH], [FETCH, SEARCH], [SEARCH | {"description": "Finds"}, FETCH])
    assert len({hashed(tools=tools) for tools in lists}) == 3


def test_a_parameter_named_cache_control_counts(hashed):
    schemas = ({"type": "object", "properties": properties} for properties in ({}, CACHED))
    assert len({hashed(tools=[FETCH | {"input_schema": schema}]) for schema in schemas}) == 2


def test_nothing_to_hash(hashed):
    assert hashed(system="") is hashed(system=[]) is hashed(tools=[]) is None
