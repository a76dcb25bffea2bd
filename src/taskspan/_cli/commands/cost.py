"""`taskspan cost`: what one task or many cost, by cause."""

from typing import Annotated

import typer

from taskspan._cli import options
from taskspan._cli.errors import CommandError
from taskspan._cli.filter_options import FilterOptions, nothing_found, with_filter_options
from taskspan._reading.analysis.cost.summary import CostLedger, summarize_run
from taskspan._reading.analysis.statistics import group_key, measure
from taskspan._reading.query.search import find_tasks
from taskspan._reading.times import use_zone, zone_name
from taskspan._views import costs, units, wording
from taskspan._views.terminal.console import Terminal, TerminalReport
from taskspan._views.terminal.costs import print_costs


@with_filter_options
def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help=options.RUN_HELP)] = None,
    *,
    by: options.By = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    zone: options.Zone = None,
    filters: FilterOptions,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
    max_traces: options.MaxTraces = options.MAX_TRACES,
) -> None:
    """Split the cost of one run, or of all the tasks that match, by cause. It needs no content."""
    options.check_one_format(as_json, as_csv)
    use_zone(zone)
    wanted = filters.as_filter()
    if run is not None and filters != FilterOptions():
        raise CommandError("give either a RUN or filters")
    if by is not None:
        # Refuse a wrong name before a long read.
        group_key(by)

    with TerminalReport() as diagnostics:
        if run is None:
            store = options.store_of(where, headers, service, diagnostics, max_traces)
            ledger = CostLedger()
            tasks = find_tasks(store, wanted, diagnostics, on_content=ledger.add)
            summary = ledger.summarize(tasks, measure(tasks, by, is_partial=bool(diagnostics.warnings)))
            figures = summary.overall.figures
            title = f"{units.counted(figures.tasks, 'task')}, {wording.period(figures)} {zone_name()}"
        else:
            (tree,) = options.read_runs([run], where, headers, service, diagnostics)
            summary = summarize_run(tree, by, is_partial=bool(diagnostics.warnings))
            title = wording.title(tree)
        cautions = list(wording.statistics_cautions(summary.statistics))
        if as_csv:
            if summary.overall.causes:
                cautions.append(costs.estimate_note(summary.overall))
            for caution in cautions:
                diagnostics.note(caution)

    out = Terminal()
    if as_csv:
        out.verbatim(costs.costs_csv(summary))
    elif as_json:
        reading = {"complete": not diagnostics.warnings, "warnings": diagnostics.warnings, "notes": diagnostics.notes}
        out.json(costs.describe_costs(summary) | reading)
    elif run is None and not summary.overall.figures.tasks:
        out.say(nothing_found(wanted))
        for caution in cautions:
            out.say((caution, "yellow"))
    else:
        if diagnostics.warnings:
            cautions.append("These figures cover only part of the data: see the warnings.")
        print_costs(out, summary, title, cautions)
