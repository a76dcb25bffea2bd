"""Dreams, through the real client. Haiku costs $1 in and $5 out a million tokens."""

import json

import pytest
from support.api import Api, response

import taskspan

pytestmark = pytest.mark.any_version

HAIKU = "claude-haiku-4-5"


class Dreams(Api):
    """Answers each request with the next body."""

    def handle(self, request):
        body = self.replies.pop(0)
        if request.url.path.endswith("/stream"):
            return response([f"event: message\ndata: {json.dumps(body)}\n\n".encode()], "text/event-stream")
        return response([json.dumps(body).encode()])


def dream(status, input=0, output=0, write=0, id="drm_1"):
    usage = {"input_tokens": input, "output_tokens": output, "cache_creation_input_tokens": write}
    return {"id": id, "status": status, "model": {"id": HAIKU}, "usage": usage, "session_id": "sesn_1"}


def test_a_dream_counts_once_however_often_it_is_read(otel):
    done = dream("completed", 10**6, 10**5)
    page = {"data": [done, dream("completed", 10**6, id="drm_earlier")]}
    dreams = Dreams(dream("pending"), dream("running", 500_000), done, page).client().beta.dreams
    with taskspan.agent("tidy") as run:
        dreams.create(inputs=[], model=HAIKU)
        dreams.retrieve("drm_1")
        assert (run.totals.cost_usd, run.totals.is_lower_bound) == (0.5, True)
        dreams.retrieve("drm_1")
        dreams.list()
    assert run.totals == taskspan.Totals(cost_usd=1.5, input_tokens=10**6, output_tokens=10**5)
    assert sum(point.value for point in otel.points("taskspan.cost")) == pytest.approx(1.5)


@pytest.mark.parametrize("last", [dream("running", 100), dream("canceled", 100), dream("completed", 100, write=100)])
def test_a_dream_whose_cost_is_not_final_or_exact_is_a_lower_bound(otel, last):
    dreams = Dreams(dream("pending"), last).client().beta.dreams
    with taskspan.agent("tidy") as run:
        dreams.retrieve(dreams.create(inputs=[], model=HAIKU).id)
    assert run.totals.is_lower_bound


def test_watching_the_session_of_a_dream_adds_nothing(otel):
    usage = {"input_tokens": 100, "output_tokens": 0}
    event = {"id": "sevt_1", "type": "span.model_request_end", "model_usage": usage}
    beta = Dreams(dream("running"), event, dream("completed", 100)).client().beta
    with taskspan.agent("tidy") as run:
        beta.dreams.create(inputs=[], model=HAIKU)
        assert len(list(beta.sessions.events.stream("sesn_1"))) == 1
        beta.dreams.retrieve("drm_1")
    assert run.totals == taskspan.Totals(cost_usd=0.0001, input_tokens=100)
