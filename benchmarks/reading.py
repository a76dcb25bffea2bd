"""How fast `taskspan show` starts, and how `stats` and the filters scale. Run: python benchmarks/reading.py

One task of 20 spans is traced through the real client and exporter, then copied with new ids and times. Each figure
is the least CPU time of a fresh process over interleaved rounds. Needs a Unix, and about 1 GB in the temporary folder.
The filters are measured on 100,000 tasks of 4 spans, of which 100 match. `filters 20000` runs only that, on fewer.
"""

import asyncio
import functools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

TURNS = 10
TASKSPAN = [sys.executable, "-m", "taskspan"]
IMPORTS = [sys.executable, "-c", "import typer, rich.console"]
LOADS = """
import json, os, sys
for entry in os.scandir(sys.argv[1]):
    with open(entry.path, "rb") as file:
        for line in file:
            json.loads(line)
"""


class Use(NamedTuple):
    seconds: float
    megabytes: float


async def _answer(turns: int, body: dict[str, Any]) -> dict[str, Any]:
    turn = len(body["messages"]) // 2 + 1
    call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "look_up", "input": {"page": turn}}
    return {
        "id": f"msg_{turn}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [call if turn < turns else {"type": "text", "text": "The parcel is at customs. " * 10}],
        "stop_reason": "tool_use" if turn < turns else "end_turn",
        "usage": {"input_tokens": 300, "output_tokens": 80, "cache_read_input_tokens": 2000 + 400 * turn},
    }


async def trace_one_task(folder: str, content: Any, turns: int) -> None:
    """An agent with that many model calls, and a tool call between each two."""
    import taskspan
    from taskspan._sources.anthropic.transport import scripted_client

    taskspan.configure("benchmark", directory=folder, content=content)
    client = scripted_client(functools.partial(_answer, turns))
    tools: Any = [{"name": "look_up", "description": "Read a page.", "input_schema": {"type": "object"}}]
    messages: Any = [{"role": "user", "content": "Where is my parcel?"}]
    with taskspan.agent("support", user_id="user-000", labels={"tenant": "tenant-000"}):
        for _ in range(turns):
            reply = await client.messages.create(
                model="claude-sonnet-4-6", max_tokens=1024, system="Be exact. " * 100, tools=tools, messages=messages
            )
            if (block := reply.content[0]).type == "tool_use":
                found = taskspan.call_tool(block, lambda page: f"Page {page} is about the café’s parcels. " * 12)
                result = {"type": "tool_result", "tool_use_id": block.id, "content": found}
                messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    taskspan.flush()


def copy_of_task(text: str, shift: int, generator: random.Random) -> str:
    """A trace file's text with new ids, and with its times `shift` nanoseconds earlier."""
    pieces, ids_and_times = _split_at_ids_and_times(text)
    new = {
        old: str(int(old) - shift) if len(old) == 19 else generator.randbytes(len(old) // 2).hex()
        for old in ids_and_times
    }
    return "".join(new.get(piece, piece) for piece in pieces)


@functools.cache
def _split_at_ids_and_times(text: str) -> tuple[list[str], list[str]]:
    """The pieces of the text, and the distinct ids and times among them. A hash looks like an id, and is left out."""
    pieces = re.split(r'(?<=")([0-9a-f]{32}|[0-9a-f]{16}|\d{19})(?=")', text)
    hashes = set(re.findall(r'\.hash",\s?"value":\s?\{"stringValue":\s?"(\w+)"', text))
    return pieces, sorted(set(pieces[1::2]) - hashes)


def make_folder(root: Path, content: str, tasks: int, turns: int = TURNS) -> Path:
    """The tasks are a minute apart, and each file was last written when its task ended. 100 are of `user-000`."""
    sample = root / f"{content}-sample-{turns}"
    if not sample.exists():
        subprocess.run([sys.executable, __file__, "trace", str(sample), content, str(turns)], check=True)
    (original,) = sample.iterdir()
    text = original.read_text(encoding="utf-8")
    folder = root / f"{content}-{tasks}-{turns}"
    folder.mkdir()
    generator = random.Random(0)
    for number in range(tasks):
        shift = number * 60 * 10**9
        owner = number % max(1, tasks // 100)
        copy = copy_of_task(text, shift, generator).replace('-000"', f'-{owner:03}"')
        trace_id = re.search(r'"traceId":\s?"(\w+)"', copy)[1]
        path = folder / f"{trace_id}.jsonl"
        path.write_text(copy, encoding="utf-8")
        os.utime(path, ns=(original.stat().st_mtime_ns - shift,) * 2)
    return folder


def use_of(command: list[str]) -> Use:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed")
    return Use(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3 / 1.024))


def least(rounds: int, *commands: list[str]) -> list[Use]:
    measured = [[use_of(command) for command in commands] for _ in range(rounds)]
    return [min(uses) for uses in zip(*measured, strict=True)]


def report(what: str, figure: float, target: float, detail: str) -> bool:
    print(f"{'ok  ' if figure <= target else 'MISS'} {what:<44} {figure:7.2f}  at most {target:<4} {detail}")
    return figure <= target


def measure(root: Path, content: str) -> list[bool]:
    small, large = make_folder(root, content, 1000), make_folder(root, content, 10_000)
    size = sum(path.stat().st_size for path in large.iterdir())
    stats_small, stats_large = ([*TASKSPAN, "stats", "--json", "--from", str(folder)] for folder in (small, large))
    figures = json.loads(subprocess.run(stats_large, check=True, capture_output=True).stdout)
    if (figures["tasks"], figures["totals"]["turns"], figures["totals"]["tool_calls"]) != (10_000, 100_000, 90_000):
        sys.exit(f"stats miscounted: {figures}")
    print(f"\ncontent {content}: 10,000 tasks of 20 spans, {size / 1e6:.0f} MB")
    show = [*TASKSPAN, "show", "last", "--from"]
    imports, alone, crowded = least(15, IMPORTS, [*show, str(root / f"{content}-sample-{TURNS}")], [*show, str(large)])
    loads, few, many = least(3, [sys.executable, "-c", LOADS, str(large)], stats_small, stats_large)
    results = [
        report("show / importing typer and rich", alone.seconds / imports.seconds, 2, _seconds(alone, imports)),
        report("stats / json.loads", many.seconds / loads.seconds, 2, _seconds(many, loads)),
        report("stats, peak MB", many.megabytes, 200, f"{few.megabytes:.0f} MB for 1,000 tasks"),
        report("stats of 10,000 / of 1,000, per task", many.seconds / few.seconds / 10, 1.1, _seconds(many, few)),
    ]
    print(f"     show last among 10,000 files: {crowded.seconds:.3f} s")
    return results


def measure_filters(root: Path, tasks: int) -> list[bool]:
    small, large = (str(make_folder(root, "off", count, turns=2)) for count in (tasks // 10, tasks))
    print(f"\nfilters: {tasks:,} tasks of 4 spans")
    (stats,) = least(1, [*TASKSPAN, "stats", "--from", large])
    results = []
    for flags in (["--user", "user-000"], ["--where", "tenant=tenant-000"]):
        listing = [*TASKSPAN, "list", "--json", *flags, "--from"]
        if (found := len(json.loads(subprocess.run([*listing, large], check=True, capture_output=True).stdout))) != 100:
            sys.exit(f"list {flags} found {found} tasks")
        few, many = least(1, [*listing, small], [*listing, large])
        memory = f"{many.megabytes:.0f} MB / {few.megabytes:.0f} MB; stats takes {stats.megabytes:.0f} MB"
        results += [
            report(f"list {flags[0]} / stats", many.seconds / stats.seconds, 1, _seconds(many, stats)),
            report(f"list {flags[0]}, peak MB / among a tenth", many.megabytes / few.megabytes, 1.05, memory),
        ]
    return results


def _seconds(ours: Use, other: Use) -> str:
    return f"{ours.seconds:.3f} s / {other.seconds:.3f} s"


if __name__ == "__main__":
    if sys.argv[1:2] == ["trace"]:
        asyncio.run(trace_one_task(sys.argv[2], sys.argv[3], int(sys.argv[4])))
    else:
        only_filters = sys.argv[1:2] == ["filters"]
        with tempfile.TemporaryDirectory() as temporary:
            modes = () if only_filters else ("off", "masked")
            results = [held for mode in modes for held in measure(Path(temporary), mode)]
            results += measure_filters(Path(temporary), int(sys.argv[2]) if sys.argv[2:] else 100_000)
        sys.exit(not all(results))
