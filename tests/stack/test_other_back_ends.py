"""The files in `collector-config/back-ends` on the real Collector. A receiver stands in for each back end."""

import json
from dataclasses import dataclass

import pytest
from support.api import Api, ask, message
from support.jaeger import plain
from support.receiver import Receiver
from support.servers import wait_until
from support.stack import CONFIG, Stack

import taskspan

pytestmark = pytest.mark.any_version

QUESTION = 'When does the "ferry" leave?'
CHAT = "chat claude-sonnet-4-6"
COMPACTION = [
    {"type": "compaction", "input_tokens": 150_000, "output_tokens": 2000},
    {"type": "message", "input_tokens": 1000, "output_tokens": 100, "cache_creation_input_tokens": 400},
]
COST_USD = (151_000 * 3 + 2100 * 15 + 400 * 3.75) / 1e6


@dataclass
class Delivery:
    """Attributes by span name, as the service sent them and as the back end got them."""

    sent: dict
    got: dict
    headers: dict

    def added(self, name):
        return {key: value for key, value in self.got[name].items() if key not in self.sent[name]}

    def removed(self, name):
        return self.sent[name].keys() - self.got[name].keys()


def run_task():
    reply = message("Noon.", input=1000, output=100, write=400, iterations=COMPACTION)
    client = Api(reply, message(model="unknown-model")).client()
    with taskspan.agent("ferry", brief={"question": QUESTION, "port": 4}, prompt_version="v7") as run:
        run.result = ask(client).content[0].text
        taskspan.tool(name="look_up")(lambda port: "open")(4)
        with taskspan.agent("weather", brief="Mail jane@example.com"):
            ask(client, model="unknown-model")


@pytest.fixture
def deliver(service, tmp_path):
    def through(file, url_variable, content="raw", **variables):
        stack = Stack(tmp_path)
        back_end = Receiver()
        variables[url_variable] = back_end.url
        files = [CONFIG / "collector.yaml", CONFIG / "back-ends" / file]
        with back_end.up(), stack.collector(*files, **variables) as collector:
            otel = service(stack.url("COLLECTOR_HTTP_PORT"), content=content)
            run_task()
            wait_until(lambda: len(back_end.spans) == len(otel.spans()), "the task's spans")
            assert "failed to execute statement" not in collector.log
        sent = {span.name: dict(span.attributes) for span in otel.spans()}
        got = {span.name: plain(span.attributes) for span in back_end.spans}
        assert "jane@example.com" not in str(got)
        return Delivery(sent, got, back_end.headers[0])

    return through


def test_mlflow_gets_the_cost_of_each_priced_call_and_of_nothing_else(deliver):
    delivery = deliver("mlflow.yaml", "MLFLOW_URL", MLFLOW_EXPERIMENT_ID="12")

    assert json.loads(delivery.got[CHAT]["mlflow.llm.cost"]) == {"total_cost": pytest.approx(COST_USD)}
    assert [name for name in delivery.got if delivery.added(name) or delivery.removed(name)] == [CHAT]
    assert delivery.headers["x-mlflow-experiment-id"] == "12"


def test_langfuse_gets_the_cost_one_count_of_cache_writes_and_nothing_that_hides_the_messages(deliver):
    delivery = deliver("langfuse.yaml", "LANGFUSE_OTLP_URL", LANGFUSE_AUTH="cGs6c2s=")

    assert delivery.added(CHAT) == {"gen_ai.usage.cost": pytest.approx(COST_USD), "langfuse.version": "v7"}
    assert delivery.removed(CHAT) == {"gen_ai.prompt.version", "gen_ai.usage.cache_write.input_tokens"}
    assert delivery.got[CHAT]["gen_ai.usage.cache_creation.input_tokens"] == 400
    assert delivery.added("invoke_agent ferry") == {"langfuse.version": "v7"}
    assert "gen_ai.usage.cost" not in delivery.got["chat unknown-model"]
    assert not [key for span in delivery.got.values() for key in span if key.startswith("gen_ai.prompt")]
    assert delivery.headers["authorization"] == "Basic cGs6c2s="


def test_phoenix_gets_inputs_outputs_and_the_billed_tokens(deliver):
    delivery = deliver("phoenix.yaml", "PHOENIX_URL", PHOENIX_PROJECT="ferries")

    assert delivery.added("invoke_agent ferry") == {"input.value": QUESTION, "output.value": "Noon."}
    assert delivery.added("invoke_agent weather") == {"input.value": '"Mail ****"'}
    assert delivery.added("execute_tool look_up") == {"input.value": '{"port":4}'}
    assert delivery.added(CHAT) == {
        "llm.token_count.prompt": 151_400,
        "llm.token_count.completion": 2100,
        "llm.token_count.total": 153_500,
        "llm.token_count.prompt_details.cache_read": 0,
        "llm.token_count.prompt_details.cache_write": 400,
    }
    assert delivery.headers["x-project-name"] == "ferries"


def test_phoenix_gets_no_input_or_output_with_content_off(deliver):
    delivery = deliver("phoenix.yaml", "PHOENIX_URL", content="off")

    assert [name for name in delivery.got if delivery.added(name)] == [CHAT]
    assert not {"input.value", "output.value"} & delivery.got[CHAT].keys()
