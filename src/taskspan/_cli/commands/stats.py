"""`taskspan stats`: figures over the tasks that match the filters, as a table, JSON, CSV or an HTML report."""

from pathlib import Path
from typing import Annotated

import typer

from taskspan._cli import options
from taskspan._cli.errors import writing
from taskspan._cli.filter_options import FilterOptions, nothing_found, with_filter_options
from taskspan._reading.analysis.statistics import group_key, measure
from taskspan._reading.query.search import find_tasks
from taskspan._reading.times import use_zone
from taskspan._views import units, wording
from taskspan._views.as_csv import statistics_csv
from taskspan._views.as_json import describe_statistics
from taskspan._views.terminal import figures as view
from taskspan._views.terminal.console import Terminal, TerminalReport


@with_filter_options
def command(
    *,
    by: options.By = None,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", help="Write a report with charts and the worst tasks, as one page."),
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    zone: options.Zone = None,
    filters: FilterOptions,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
    max_traces: options.MaxTraces = options.MAX_TRACES,
) -> None:
    """Show cost per task, turns per task, the tool error rate and the scores."""
    options.check_one_format(as_json, as_csv)
    use_zone(zone)
    wanted = filters.as_filter()
    if by is not None:
        # Refuse a wrong name before a long read.
        group_key(by)
    with TerminalReport() as diagnostics:
        store = options.store_of(where, headers, service, diagnostics, max_traces)
        if html:
            from taskspan._reading.analysis.cost.summary import CostLedger
            from taskspan._views.html.report import write_report

            ledger = CostLedger()
            tasks = find_tasks(store, wanted, diagnostics, on_content=ledger.add)
            with writing(html):
                statistics = write_report(
                    html, tasks, by, ledger=ledger, source=store, where=where, report=diagnostics, selection=str(wanted)
                )
        else:
            tasks = find_tasks(store, wanted, diagnostics)
            statistics = measure(tasks, by, is_partial=bool(diagnostics.warnings))
        if as_csv:
            for caution in wording.statistics_cautions(statistics):
                diagnostics.note(caution)
    out = Terminal()
    if as_csv:
        out.verbatim(statistics_csv(statistics))
    elif as_json:
        figures = describe_statistics(statistics)
        figures |= {"complete": not diagnostics.warnings, "warnings": diagnostics.warnings, "notes": diagnostics.notes}
        if html:
            figures = {"html": str(html)} | figures
        out.json(figures)
    elif html:
        out.say(f"Wrote {html}, a report of {units.counted(statistics.overall.tasks, 'task')}")
    elif statistics.overall.tasks:
        view.print_figures(out, statistics, is_partial=bool(diagnostics.warnings))
    else:
        out.say(nothing_found(wanted))
        view.print_cautions(out, statistics)
