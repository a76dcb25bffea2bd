"""A real Jaeger 2 for tests, on the project's own config."""

import contextlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.servers import get_json, wait_until
from support.stack import Stack


@dataclass(frozen=True)
class Jaeger:
    url: str
    """The query API."""
    otlp_endpoint: str
    """A base URL that takes traces over OTLP/HTTP. It answers 404 to metrics."""
    grpc_endpoint: str

    @classmethod
    def of(cls, stack):
        return cls(stack.url("JAEGER_QUERY_PORT"), stack.url("JAEGER_HTTP_PORT"), stack.url("JAEGER_GRPC_PORT"))

    def wait_for(self, trace_id, spans=1):
        """The trace in the UI's JSON form, once it has that many spans. The id is hex or a number."""
        hex_id = trace_id if isinstance(trace_id, str) else f"{trace_id:032x}"

        def whole():
            (trace,) = get_json(f"{self.url}/api/traces/{hex_id}")["data"]
            return trace if len(trace["spans"]) >= spans else None

        return wait_until(whole, f"{spans} spans of trace {hex_id} in Jaeger", timeout=90)

    def search(self, service, tags=None):
        """The traces that the UI's search form finds."""
        return get_json(f"{self.url}/api/traces", service=service, tags=json.dumps(tags or {}), limit=10_000)["data"]

    def spans_of(self, service):
        """Every span of a service, by its span id as a number."""
        return {int(span["spanID"], 16): span for trace in self.search(service) for span in trace["spans"]}

    def wait_for_spans(self, spans):
        """What `spans_of` gives, once it holds all these finished spans of one service."""
        service, ids = spans[0].resource.attributes["service.name"], {span.context.span_id for span in spans}

        def arrived():
            stored = self.spans_of(service)
            return stored if ids <= stored.keys() else None

        return wait_until(arrived, f"{len(ids)} spans of {service} in Jaeger", timeout=90, pause=0.2)


def tags_of(span):
    """The attributes of a span in the UI's JSON form."""
    return {tag["key"]: tag["value"] for tag in span["tags"]}


@contextlib.contextmanager
def running_jaeger():
    """Start an empty Jaeger 2, or skip the test. The `jaeger` fixture is quicker where a shared one will do."""
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder))
        with stack.server("jaeger"):
            yield Jaeger.of(stack)


def plain(attributes):
    """OTLP key-values as a dict of Python values."""
    return {each.key: _value(each.value) for each in attributes}


def _value(any_value):
    kind = any_value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in any_value.array_value.values]
    if kind == "kvlist_value":
        return plain(any_value.kvlist_value.values)
    return getattr(any_value, kind) if kind else ""
