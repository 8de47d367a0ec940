# SPDX-License-Identifier: MIT
"""This is the command `smiscope budget`."""

import secrets
from pathlib import Path

import click

from smiscope.cli import options, report, values
from smiscope.cli.progress import StatusLine
from smiscope.cli.run import keep_failures
from smiscope.cli.terminal import exit_with, print_verdict, say, warn
from smiscope.plan import Plan, read_plan
from smiscope.plan.search import new_search, plan_for_search, require_a_pause_in_each_trial
from smiscope.run.follow import Progress
from smiscope.run.loop import describe
from smiscope.run.pending import cut_short, own_injector, reopen_search
from smiscope.run.search import Wanted, run_search
from smiscope.session import Permits
from smiscope.targets import Target, connect_group, parse_targets
from smiscope.targets.connection import name_injectors
from smiscope.targets.names import presumed_facts
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.sections.budget import budget_row, budget_verdict
from smiscope_analysis.stats.budget import budgets
from smiscope_core.model import (
    Notice,
    Result,
    Search,
    SmiscopeError,
    Trial,
    parse_time,
    worst_verdict,
)
from smiscope_core.model.records import SearchGenerator
from smiscope_core.store import Store, default_folder


class _Steps:
    """This chooses each trial from those before it, and reports its progress."""

    def __init__(self, store: Store) -> None:
        self._run = Run(store)
        self._status = StatusLine()

    def choose(self) -> Wanted | None:
        self._run = self._run.reopened()
        wanted = ((b.workload, b.period_ns, b.next_pause_ns) for b in budgets(self._run))
        return next(((name, period, ns) for name, period, ns in wanted if ns is not None), None)

    def say(self, text: str) -> None:
        say(text)

    def warn(self, notice: Notice) -> None:
        warn([notice])

    def starting(self, trial: Trial) -> None:
        say(f"{trial.target}: {describe(trial)}")

    def progress(self, trial: Trial, progress: Progress) -> None:
        self._status.latest[trial.target] = progress
        self._status.say_if_due()

    def finished(self, trial: Trial, result: Result) -> None:
        self._status.remove(trial.target)


@click.command()
@click.argument("plan_name", metavar="PLAN")
@click.option(
    "--period",
    "periods_ns",
    multiple=True,
    type=parse_time,
    metavar="TIME",
    help="The time from one pause to the next. Repeat it to search at several rates.",
)
@click.option(
    "--generator",
    type=click.Choice(["delay", "stall", "integrity"], case_sensitive=False),
    default="delay",
    show_default=True,
    help="`stall` needs no firmware handler, and raises no SMI. `integrity` is EPA-RIMM.",
)
@values.time_option(
    "--longest", "The longest pause to try.  [default: 2s, or 90% of the period]", parse_time
)
@options.target_option("vm")
@options.injector_option
@values.out_option("results/PLAN-budget-DATE-TIME")
@click.option("--resume", is_flag=True, help="Finish the search in --out, or the plan's latest.")
@values.json_option()
@options.permit_options("yes", "allow_heavy")
def command(
    plan_name: str,
    periods_ns: tuple[int, ...],
    generator: SearchGenerator,
    longest_ns: int | None,
    targets: list[Target],
    injector: Target | None,
    out: Path | None,
    resume: bool,
    as_json: bool,
    flags: options.PermitFlags,
) -> None:
    """Finds the longest pause that keeps PLAN's limits, for each period, to within 8%.

    The plan's conditions are not used. Exits 3 if no pause keeps the limits, and 4 if the trials
    cannot show whether one does.
    """
    if len(targets) > 1:
        raise click.UsageError("A search runs on one machine; give one --target.")
    if not periods_ns and not resume:
        raise click.UsageError("Give the time between pauses, such as --period 1s.")
    plan, notices = read_plan(plan_name)
    warn(notices)
    plan, target = plan_for_search(plan), targets[0]
    search = new_search(generator, periods_ns, longest_ns, flags.allow_heavy)
    if resume:
        store, plan, search = reopen_search(plan, out, search)
        target, injector = _own_target(store, target), own_injector(store, injector)
    else:
        require_a_pause_in_each_trial(plan, search, presumed_facts(target))
        store = _new_store(plan, search, target, injector, out)
    try:
        _search(store, plan, search, target, injector, flags.permits())
    except click.Abort:
        store.discard_if_unused()
        raise
    except (KeyboardInterrupt, SmiscopeError) as error:
        cause = str(error) or "Interrupted."
        if not store.discard_if_unused():
            resume_line = options.resume_command("budget", store.folder)
            cause += f"\nFinished trials are kept; go on with: {resume_line}"
        raise SmiscopeError(cause) from None
    run = report.finish(store.folder, _json_fields if as_json else None)
    verdict = worst_verdict(map(budget_verdict, budgets(run)))
    if verdict.outcome == "unsure":
        print_verdict(verdict)
    failed = any(result and result.status == "failed" for _, result in run.outcomes)
    exit_with(verdict.outcome, error=failed)


def _json_fields(run: Run) -> dict[str, object]:
    return {"budgets": [budget_row(budget) for budget in budgets(run)]}


def _new_store(
    plan: Plan, search: Search, target: Target, injector: Target | None, folder: Path | None
) -> Store:
    seed = secrets.randbits(32) if plan.seed is None else plan.seed
    return Store.create(
        folder or default_folder(f"{plan.name}-budget"),
        "plan",
        plan.name,
        plan.resolved() | {"seed": seed},
        [Trial(index=1, target=target.name, workload=plan.workloads[0].title)],
        seed=seed,
        files_sha256=plan.files_sha256,
        search=search,
        injectors=name_injectors([target], injector),
    )


def _own_target(store: Store, given: Target) -> Target:
    own = store.manifest.schedule[0].target
    if values.was_given("targets") and given.name != own:
        raise SmiscopeError(f"{store.folder} was started on {own}. Leave out --target to go on.")
    return given if given.name == own else parse_targets([own])[0]


def _search(
    store: Store,
    plan: Plan,
    search: Search,
    target: Target,
    injector: Target | None,
    permits: Permits,
) -> None:
    steps = _Steps(store)
    if all(stored.result for stored in store.trials()) and not steps.choose():
        return
    with store.writing():
        for stored in keep_failures(store, cut_short(store, {target.name})):
            remedy = "If it hangs again, start anew with --longest."
            say(f"{describe(stored.trial)} was cut short. {remedy}")
        steps = _Steps(store)  # The first has read the trial that is about to be repeated.
        with connect_group(target, [], say, injector) as machines:
            run_search(store, plan, search, machines, permits, steps, steps.choose)
