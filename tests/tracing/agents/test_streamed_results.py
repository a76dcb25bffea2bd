import pytest
from support.telemetry import Telemetry, content

import taskspan
from taskspan._content.streamed_text import StreamedText

pytestmark = pytest.mark.anyio

RESULT = "taskspan.agent.result"


@taskspan.agent("writer", brief="Write.")
def write(pieces, returned=None):
    yield from pieces
    return returned


async def test_the_text_of_each_kind_of_stream_is_masked_as_a_whole():
    otel = Telemetry().instrument(content="masked")
    pieces = ["Write to ada.love", {"type": "ping"}, "lace@exam", "ple.com today."]

    async def write_later():
        for piece in pieces:
            yield piece

    assert list(write(pieces)) == pieces
    assert [piece async for piece in taskspan.agent("writer")(write_later)()] == pieces
    assert [piece async for piece in taskspan.agent("writer")(lambda: write_later())()] == pieces

    (result,) = {content(agent, RESULT) for agent in otel.agents}
    assert result.startswith("Write to <EMAIL:") and result.endswith("> today.")


@pytest.mark.parametrize("mode", ["masked", "raw"])
@pytest.mark.parametrize("repeats", [100, 1500, 9000])
def test_a_long_text_is_recorded_just_as_if_it_had_been_returned(mode, repeats):
    otel = Telemetry().instrument(content=mode, max_content_bytes=2000)
    text = "Zoë is at zoe@example.com. " * repeats
    list(write(text[start : start + 7] for start in range(0, len(text), 7)))
    taskspan.agent("writer")(lambda: text)()

    streamed, returned = otel.agents
    assert streamed.attributes[RESULT] == returned.attributes[RESULT]


def test_what_is_kept_does_not_grow_with_the_stream():
    text = StreamedText(2000)
    for _ in range(10_000):
        text.add("word " * 100)
    assert len(text.joined()) < 40_000


def test_a_stream_that_is_left_in_the_middle_of_a_card_number_does_not_show_it():
    otel = Telemetry().instrument(content="masked")
    next(write(["Your card is 4111 1111 1111", " 1111."]))
    result = content(otel.agents[0], RESULT)
    assert result.startswith("Your card is ") and "4111 1111" not in result


def test_a_return_value_wins_and_other_items_are_no_result():
    otel = Telemetry().instrument(content="raw")
    list(write(["Looking..."], returned="found"))
    list(write([1, 2]))
    assert [agent.attributes.get(RESULT) for agent in otel.agents] == ['"found"', None]


def test_with_content_off_only_a_capture_has_the_text(otel):
    with taskspan.capture() as captured:
        list(write(["It is ", "at customs."]))
    assert captured.tasks[0].result == "It is at customs."
    assert RESULT not in otel.agents[0].attributes
