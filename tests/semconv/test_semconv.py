import runpy

import pytest
from support import ROOT, registry
from support.telemetry import Telemetry


@pytest.mark.slow
def test_the_constants_and_the_manual_are_those_of_the_registry():
    outputs = runpy.run_path(str(ROOT / "scripts" / "generate_semconv.py"))["outputs"]()

    assert [path.name for path, text in outputs.items() if path.read_text() != text] == [], "run `make generate`"
    assert len(outputs) == 3


@pytest.mark.parametrize(
    ("attributes", "is_sound"),
    [({"taskspan.turn": 1}, True), ({"taskspan.turn": "1"}, False), ({"taskspan.trun": 1}, False)],
)
def test_the_check_on_every_span_of_the_suite_can_fail(attributes, is_sound):
    span = Telemetry().tracer.start_span("chat m", attributes={"gen_ai.operation.name": "chat", **attributes})

    assert (not any("taskspan.t" in problem for problem in registry.span_problems(span))) == is_sound
