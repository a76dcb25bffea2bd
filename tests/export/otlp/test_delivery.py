"""Each fault of an endpoint, on a real socket, with nothing lost."""

import itertools
import os
import ssl
import subprocess
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from support.receiver import Receiver
from support.servers import program, wait_until

import taskspan
from taskspan._export.otlp.spool import Spool
from taskspan._export.otlp.sqlite import BusyError


def failing_on(prefix, status):
    return lambda spans: status if any(span.name.startswith(prefix) for span in spans) else 200


def test_after_an_outage_the_next_start_delivers(start, either, caplog):
    down = start()
    names = down.spans(2000)
    assert not down.flush(0.2)
    down.stop()
    with either.up():
        assert start().flush()

    assert (either.names, len(caplog.records)) == (names, 1)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_collector_gets_everything_in_the_end(start, either, status):
    statuses = itertools.chain([status] * 4, itertools.repeat(200))
    either.answer = lambda spans: next(statuses)
    with either.up():
        service = start()
        names = service.spans(300)
        assert service.flush()

    assert either.names == names


@pytest.mark.slow
def test_a_burst_inside_one_task(start, receiver):
    with receiver.up():
        service = start()
        with service.task():
            names = service.spans(10_000)
        assert service.flush()

    assert receiver.names == [*names, "task"]


@pytest.mark.slow
def test_large_spans_go_in_batches_under_4_mib(start, either):
    with either.up():
        service = start()
        with service.task():
            names = service.spans(300, text="x" * 100_000)
        assert service.flush()

    assert either.names == [*names, "task"]
    assert max(map(len, either.bodies)) < 4 * 2**20


def test_one_span_that_is_refused_or_too_large_costs_only_itself(start, either, dropped, caplog):
    either.answer = failing_on("poison", 400)
    with either.up():
        service = start()
        with service.task():
            names = service.spans(40)
            service.spans(1, "poison"), service.spans(1, "huge", text="x" * 5_000_000)
        assert [service.flush(), service.flush()] == [False, True]

    assert either.names == [*names, "task"]
    assert (dropped(), len(caplog.records)) == ({"rejected": 1, "too_large": 1}, 2)


@pytest.mark.slow
def test_a_span_that_always_gets_a_500_is_dropped_once_others_get_through(start, either, dropped):
    either.answer = failing_on("poison", 500)
    with either.up():
        service = start()
        service.tasks(1, "poison")
        wait_until(lambda: not service.flush(0.1) and len(either.headers) > 1, "the first attempts")
        names = service.tasks(1, "after")
        assert not service.flush()
        names += service.tasks(1, "later")
        assert service.flush()

    assert (either.names, dropped()) == (names, {"rejected": 1})


def test_a_span_that_always_gets_a_503_is_kept_and_holds_back_no_other(start, either, dropped, time_limits):
    time_limits.longest_retry_pause = 0.001
    either.answer = failing_on("poison", 503)
    with either.up():
        service = start()
        poison = service.tasks(1, "poison")
        names = service.tasks(3)
        wait_until(lambda: not service.flush(0.1) and len(either.headers) > 30, "many attempts")
        assert either.names == names
        either.answer = lambda spans: 200
        assert service.flush()

    assert (sorted(either.names), dropped()) == (sorted(names + poison), {})


def test_an_outage_that_answers_500_loses_nothing(start, receiver, dropped, time_limits):
    time_limits.longest_retry_pause = 0.001
    with receiver.up():
        service = start()
        names = service.tasks(1, "before")
        assert service.flush()
        receiver.answer = lambda spans: 500
        names += service.tasks(3)
        wait_until(lambda: len(receiver.headers) > 50, "many attempts at each span")
        receiver.answer = lambda spans: 200
        assert service.flush()

    assert (receiver.names, dropped()) == (names, {})


def test_after_an_outage_a_span_that_always_fails_holds_back_no_other(start, receiver, dropped, time_limits):
    time_limits.longest_retry_pause = 0.001
    receiver.answer = lambda spans: 500
    with receiver.up():
        service = start()
        service.tasks(1, "poison")
        names = service.tasks(3)
        wait_until(lambda: len(receiver.headers) > 20, "many attempts at each span")
        receiver.answer = failing_on("poison", 500)
        assert [service.flush(), service.flush()] == [False, True]

    assert (receiver.names, dropped()) == (names, {"rejected": 1})


def test_a_lone_surrogate_costs_no_span(start, receiver):
    with receiver.up():
        service = start()
        with service.task():
            names = service.spans(5)
            service.spans(1, "cut \ud83d")
        assert service.flush()

    assert receiver.names == ["cut \ufffd0", *names, "task"]


def test_a_span_that_cannot_be_encoded_costs_only_itself(start, receiver, dropped):
    with receiver.up():
        service = start()
        with service.task():
            service.tracer.start_span("before time began", start_time=-1).end()
        assert not service.flush()

    assert (receiver.names, dropped()) == (["task"], {"unencodable": 1})


def test_a_partial_success_is_counted_and_not_sent_again(start, receiver, dropped):
    receiver.reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    with receiver.up():
        service = start()
        with service.task():
            service.spans(1)
        assert not service.flush()

    assert (receiver.names, dropped()) == (["s0", "task"], {"rejected": 1})


def test_spans_for_one_endpoint_never_go_to_another(start, receiver):
    start().tasks(3)
    with Receiver().up() as other:
        service = start(taskspan.OTLPExporter(other.url))
        service.spans(1, "other")
        assert service.flush()

    assert other.names == ["other0"]


def test_headers_and_compression_are_honoured_and_no_credential_is_written(start, either, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20hunter2")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    down = start()
    down.spans(3), down.stop()
    written = b"".join(path.name.encode() + path.read_bytes() for path in Path("spool").iterdir())
    with either.up():
        assert start().flush()

    assert b"s2" in written and b"hunter2" not in written and "hunter2" not in caplog.text
    assert either.headers[0]["authorization"] == "Bearer hunter2"
    assert either.protocol == "grpc" or either.headers[0]["content-encoding"] == "gzip"
    assert {path.stat().st_mode & 0o077 for path in (Path("spool"), *Path("spool").iterdir())} == {0}


@pytest.mark.parametrize("status", [401, 400])
def test_a_fault_of_the_set_up_loses_nothing(start, either, dropped, caplog, time_limits, status):
    time_limits.longest_retry_pause = 0.001
    with either.up():
        service = start()
        names = service.tasks(1, "before")
        assert service.flush()
        either.answer = lambda spans: status
        names += service.tasks(3)
        wait_until(lambda: len(either.headers) > 50, "many attempts at each span")
        either.answer = lambda spans: 200
        assert service.flush()

    assert (either.names, dropped()) == (names, {})
    assert "OTEL_EXPORTER_OTLP_HEADERS" in caplog.text


def test_a_receiver_that_recovers_just_after_a_refusal_loses_nothing(start, receiver):
    statuses = iter([422])
    receiver.answer = lambda spans: next(statuses, 200)
    with receiver.up():
        service = start()
        names = service.tasks(1)
        assert service.flush()

    assert receiver.names == names


def test_push_keeps_a_spool_that_is_refused_whole(cli, start, receiver, patient):
    down = start()
    names = down.tasks(5)
    down.stop()
    receiver.answer = lambda spans: 422
    with receiver.up():
        refused = cli.forked.json("push", "--spool", status=1)
        receiver.answer = lambda spans: 200
        cli.forked("push", "--spool")

    assert (refused["refused"], receiver.names) == (0, names)
    assert "OTEL_EXPORTER_OTLP_HEADERS" in refused["error"]


def test_a_receiver_that_takes_no_empty_request_still_loses_only_the_span_at_fault(start, receiver, dropped):
    receiver.answer = lambda spans: failing_on("poison", 422)(spans) if spans else 400
    with receiver.up():
        service = start()
        service.tasks(1, "poison")
        names = service.tasks(3)
        assert [service.flush(), service.flush()] == [False, True]

    assert (receiver.names, dropped()) == (names, {"rejected": 1})


def test_tls_trusts_the_named_certificate_and_no_other(start, receiver, monkeypatch, caplog):
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run([program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names], capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"https://{receiver.address}")
    with receiver.up(tls):
        untrusting = start()
        names = untrusting.tasks(3)
        wait_until(lambda: "TLS handshake" in caplog.text, "the warning")
        untrusting.stop()
        assert receiver.names == []
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", os.path.abspath("cert.pem"))
        assert start().flush()

    assert receiver.names == names


def test_a_batch_on_its_way_from_memory_to_the_spool_is_sent_once(receiver, monkeypatch):
    add, is_busy = Spool.add, iter([True])

    def add_while_the_sender_runs(spool, *args):
        if next(is_busy, False):
            raise BusyError
        delivery.sender.send(delivery._memory)
        add(spool, *args)

    with receiver.up():
        exporter = taskspan.OTLPExporter()
        delivery = exporter._delivery
        monkeypatch.setattr(Spool, "add", add_while_the_sender_runs)
        span = TracerProvider().get_tracer("app").start_span("once")
        span.end()
        exporter.export([span])
        assert exporter.force_flush()
        exporter.shutdown()

    assert receiver.names == ["once"]
