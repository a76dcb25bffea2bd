"""A service under `opentelemetry-instrument`, beside bootstrap's default instrumentations and the HTTP clients'."""

import contextlib
import http.server
import json
import re
from collections import Counter
from importlib import metadata

import pytest
from opentelemetry.instrumentation.bootstrap_gen import default_instrumentations
from support.jaeger import plain
from support.launched import EXAMPLE_TOTALS, EXAMPLE_TREE, launched, tree
from support.receiver import Receiver
from support.servers import serving, wait_until

import taskspan

pytestmark = pytest.mark.slow

TREE = EXAMPLE_TREE + Counter({("GET", "execute_tool find_order"): 4, ("SELECT", "execute_tool find_order"): 1})
CONFIGURE_ENDPOINT = "taskspan.configure(endpoint=os.environ['OTEL_EXPORTER_OTLP_ENDPOINT'])"
NOT_LOADED = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "taskspan"}


class Warehouse(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def shop(monkeypatch, tmp_path):
    """Starts the service in an empty folder, and gives it with the receiver of what it sends."""
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:

        def start(set_up, variables, protocol="http/protobuf"):
            receiver = stack.enter_context(Receiver(protocol).up())
            defaults = {
                "SET_UP": set_up,
                "WAREHOUSE_URL": stack.enter_context(serving(Warehouse)),
                "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
                "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
                "OTEL_LOGS_EXPORTER": "console",
                "TASKSPAN_SPOOL_DIR": str(tmp_path / "spool"),
            }
            return stack.enter_context(launched("support.programs.shop_service:app", defaults | variables)), receiver

        yield start


def received_tree(receiver):
    return tree([(span.span_id, span.parent_span_id, span.name) for span in receiver.spans])


def ask_and_flush(service):
    answer = service.ask(4711)
    # The request's span ends after the response. Any spans of the first flush's own work would go with the second.
    assert service.post("/flush")
    assert service.post("/flush")
    return answer


def test_the_default_instrumentations_are_installed():
    wanted = {re.split("[=<>~ ]", requirement)[0] for requirement in default_instrumentations}
    installed = {distribution.name for distribution in metadata.distributions()}
    # That one makes no spans, and would keep the `test` extra from the oldest OpenTelemetry that we support.
    assert wanted - installed <= {"opentelemetry-instrumentation-exceptions"}


@pytest.mark.parametrize(
    ("set_up", "variables", "protocol"),
    [
        pytest.param("", {}, "grpc", id="no code"),
        pytest.param("taskspan.instrument()", NOT_LOADED, "http/protobuf", id="instrument"),
        pytest.param("taskspan.configure()", {}, "http/protobuf", id="configure"),
        pytest.param(CONFIGURE_ENDPOINT, {"OTEL_TRACES_EXPORTER": "none"}, "http/protobuf", id="configure an endpoint"),
        pytest.param("", {"OTEL_TRACES_EXPORTER": "taskspan_otlp"}, "http/protobuf", id="exporter by name"),
        pytest.param(CONFIGURE_ENDPOINT, {"OTEL_TRACES_EXPORTER": "taskspan_otlp"}, "grpc", id="named and configured"),
    ],
)
def test_each_span_arrives_once_and_the_export_makes_none(shop, set_up, variables, protocol):
    service, receiver = shop(set_up, variables, protocol)
    answer = ask_and_flush(service)

    assert received_tree(receiver) == TREE
    assert {span.trace_id.hex() for span in receiver.spans} == {answer["trace_id"]}
    (task,) = [plain(span.attributes) for span in receiver.spans if span.name == "invoke_agent support"]
    assert {name: task[name] for name in EXAMPLE_TOTALS} == pytest.approx(EXAMPLE_TOTALS)
    assert receiver.count("gen_ai.client.operation.duration") == 3
    assert "Traceback" not in service.server.log


@pytest.mark.parametrize(
    ("set_up", "exporter"),
    [("", "taskspan_jsonl"), ("taskspan.configure(directory='traces')", "otlp")],
    ids=["exporter by name", "configure a directory"],
)
def test_a_trace_file_has_each_span_once(shop, tmp_path, set_up, exporter):
    service, _ = shop(set_up, {"OTEL_TRACES_EXPORTER": exporter})
    answer = ask_and_flush(service)

    (file,) = tmp_path.glob("traces/*.jsonl")
    resources = [resource for line in file.read_text().splitlines() for resource in json.loads(line)["resourceSpans"]]
    spans = [span for resource in resources for scope in resource["scopeSpans"] for span in scope["spans"]]
    assert tree([(span["spanId"], span.get("parentSpanId"), span["name"]) for span in spans]) == TREE
    (task,) = taskspan.read(file)
    assert (task.totals.turns, task.totals.tool_calls) == (3, 1)
    assert task.totals.cost_usd == pytest.approx(answer["cost_usd"])


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_configure_does_not_send_again_what_the_launchers_exporter_sends(shop, protocol):
    service, receiver = shop(f"logging.basicConfig(); {CONFIGURE_ENDPOINT}", {}, protocol)
    ask_and_flush(service)

    assert received_tree(receiver) == TREE
    assert service.server.log.count("WARNING:taskspan:taskspan.configure() adds no exporter") == 1


def test_configure_adds_a_second_destination(shop):
    with Receiver().up() as second:
        service, first = shop(f"taskspan.configure(endpoint={second.url!r})", {})
        ask_and_flush(service)

    assert received_tree(first) == received_tree(second) == TREE


def test_with_configure_a_graceful_stop_delivers_the_last_task(shop):
    service, receiver = shop(CONFIGURE_ENDPOINT, {"OTEL_TRACES_EXPORTER": "none"})
    service.ask(4711)
    service.server.process.terminate()
    service.server.process.wait()

    assert received_tree(receiver) == TREE


def test_a_warning_about_the_export_is_one_log_record_and_no_span(shop):
    variables = {"OTEL_TRACES_EXPORTER": "taskspan_otlp", "OTEL_BSP_SCHEDULE_DELAY": "50"}
    service, receiver = shop("logging.basicConfig()", variables)
    receiver.answer = lambda spans: 401
    service.ask(4711)
    wait_until(lambda: "WARNING:taskspan" in service.server.log, "the warning")
    receiver.answer = lambda spans: 200
    assert service.post("/flush")
    assert service.post("/flush")

    assert received_tree(receiver) == TREE
    assert service.server.log.count("WARNING:taskspan") == 1
