"""A service's tracing within the test's own process."""

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import taskspan
from support.servers import wait_until


class Service:
    """A provider with one of taskspan's exporters, in the test's own process."""

    def __init__(self, exporter=None, name="svc"):
        self.provider = TracerProvider(shutdown_on_exit=False, resource=Resource({"service.name": name}))
        self._exporter = exporter or taskspan.OTLPExporter()
        self.provider.add_span_processor(taskspan.TaskSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("app")

    def stop(self):
        """Like the end of a process, this leaves no thread at work on the spool."""
        self.provider.shutdown()
        if isinstance(self._exporter, taskspan.OTLPExporter):
            wait_until(lambda: not self._exporter._delivery.worker.busy, "the sender to stop")

    def task(self, name="task"):
        attributes = {"gen_ai.operation.name": "invoke_agent", "taskspan.agent.depth": 0}
        return self.tracer.start_as_current_span(name, attributes=attributes)

    def spans(self, count, prefix="s", **attributes):
        """Spans that belong to no task, unless one is open. Gives their names, sorted."""
        for number in range(count):
            self.tracer.start_span(f"{prefix}{number}", attributes=attributes).end()
        return sorted(f"{prefix}{number}" for number in range(count))

    def tasks(self, count, prefix="s", **attributes):
        """Tasks of one span each, so that each is written on its own."""
        return self.spans(count, prefix, **attributes, **{"gen_ai.operation.name": "chat"})

    def flush(self, seconds=30):
        return self.provider.force_flush(seconds * 1000)
