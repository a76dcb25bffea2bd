"""taskspan beside other libraries that patch the same methods."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.instrumentation.threading import ThreadingInstrumentor
from support.telemetry import Telemetry

import taskspan


@pytest.fixture
def threading_instrumentor():
    instrumentor = ThreadingInstrumentor()
    instrumentor.instrument()
    yield instrumentor
    taskspan.uninstrument()
    instrumentor.uninstrument()


def test_pools_and_threads_work_when_the_threading_instrumentation_patched_first(threading_instrumentor, tmp_path):
    Telemetry().instrument()
    ran = []
    with ThreadPoolExecutor() as pool:
        assert pool.submit(int, "1").result() == 1
        with taskspan.record(tmp_path / "a.tape.jsonl"), taskspan.agent("clerk"):
            assert pool.submit(int, "2").result() == 2
            thread = threading.Thread(target=ran.append, args=(3,))
            thread.start()
            thread.join()
    assert ran == [3]
