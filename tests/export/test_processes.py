"""Exits, forks and kills, each in a real process."""

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse

TASK = ["chat claude-sonnet-4-6", "invoke_agent a"]
# On a busy machine a task's end may not get a lock in time, and a kill just then would lose it.
pytestmark = pytest.mark.slow

PATIENT = "from taskspan._base.time_limits import time_limits; time_limits.lock = 30; taskspan.configure('svc')"


def numbered(count, prefix="s"):
    return sorted(f"{prefix}{number}" for number in range(count))


def test_a_task_and_its_metrics_arrive_at_exit(process, either):
    with either.up():
        assert process("task()").stderr == ""

    assert (either.names, either.count("taskspan.task.cost")) == (TASK, 1)


def test_a_handler_that_is_frozen_after_flush_has_delivered_its_root_span(process, receiver):
    script = "task(); print(taskspan.flush(30), flush=True); os._exit(0)"
    with receiver.up():
        assert process(script).stdout == "True\n"

    assert (receiver.names, receiver.count("taskspan.task.cost")) == (TASK, 1)


def test_a_collector_that_never_answers_holds_neither_the_application_nor_flush_nor_exit(process, start, either, hang):
    either.answer = hang
    # Whatever waited for an answer would outlast the test's own limit.
    set_up = "import taskspan._export.otlp.config as c; c._timeout = lambda signal: 1e6; taskspan.configure('svc')"
    with either.up():
        done = process("steps(1, 'step'); spans(3000); flush(0.2)", set_up=set_up)
        either.answer = lambda spans: 200
        assert start().flush()

    assert (done.stdout, either.names) == ("False\n", [*numbered(3000), "step0"])


def test_an_endpoint_that_takes_no_metrics_costs_one_warning(process, either):
    either.takes_metrics = False
    with either.up():
        done = process("measure(); flush(); measure(); flush()")

    assert (done.stdout, len(done.stderr.splitlines())) == ("True\nTrue\n", 1)


def test_rejected_metric_points_warn_and_fail_the_flush(process, receiver):
    partial = ExportMetricsServiceResponse(partial_success={"rejected_data_points": 5})
    receiver.metrics_reply = partial.SerializeToString()
    with receiver.up():
        done = process("measure(); flush()")

    assert done.stdout == "False\n" and done.stderr.count("rejected 5 metric point") == 1


def test_the_count_of_spans_dropped_at_exit_reaches_the_endpoint(process, receiver):
    receiver.answer = lambda spans: 401
    with receiver.up():
        process("spans(3)", set_up="open('spool', 'w'); taskspan.configure('svc')")

    assert receiver.dropped() == {"exit": 3}


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), signal.SIGTERM)", "os._exit(0)"])
def test_forked_workers_lose_nothing_and_repeat_nothing(process, receiver, ending):
    script = f"""
        import multiprocessing
        def work(number):
            measure()
            steps(1, f"w{{number}}.")
            {ending}
        with trace.get_tracer("app").start_as_current_span("before"):
            spans(1, "queued"), measure()
            workers = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in range(4)]
            [worker.start() for worker in workers], [worker.join() for worker in workers]
        flush()
    """
    with receiver.up():
        assert process(script, set_up=PATIENT).stdout == "True\n"

    assert receiver.names == ["before", "queued0", "w0.0", "w1.0", "w2.0", "w3.0"]
    assert receiver.count("work") == (1 if ending else 5)


def test_after_kill_9_in_mid_write_the_spool_opens_with_each_finished_task(process, start, receiver):
    script = """
        import threading
        for number in range(10**9):
            steps(1, f"t{number}.", text="x" * 20_000)
            print(f"t{number}.0", flush=True)
            if number == 20:
                threading.Timer(0.05, os.kill, [os.getpid(), 9]).start()
    """
    finished = process(script, status=-9, set_up=PATIENT).stdout.split()
    with receiver.up():
        assert start().flush()

    assert len(finished) > 20 and set(finished) <= set(receiver.names)


def test_several_processes_share_one_spool(cli, process, receiver):
    script = """
        for number in range(4):
            if os.fork() == 0:
                taskspan.configure('svc')
                steps(300, f"p{number}.")
                sys.exit()
        [os.wait() for _ in range(4)]
    """
    process(
        script, set_up="import taskspan._setup, taskspan._export.otlp.exporter, taskspan._export.otlp.metric_reader"
    )
    with receiver.up():
        assert cli.json("push", "--spool")["sent"] == 1200

    assert receiver.names == sorted(name for number in range(4) for name in numbered(300, f"p{number}."))


def test_a_full_disk_falls_back_to_memory(process, receiver):
    # Python ignores the signal that comes with this limit, so a write past it fails. Only the output fits.
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); sys.dont_write_bytecode = True"
    with receiver.up():
        done = process("spans(100); flush()", set_up=f"{full}; taskspan.configure('svc')")

    assert (receiver.names, done.stdout, len(done.stderr.splitlines())) == (numbered(100), "True\n", 1)
