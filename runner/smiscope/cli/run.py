# SPDX-License-Identifier: MIT
"""This is the command `smiscope run`."""

from importlib import import_module
from pathlib import Path
from threading import Thread

import click

from smiscope.cli import options, values
from smiscope.cli.consent import Consent
from smiscope.cli.dry_run import print_schedule
from smiscope.cli.injection import read_trace
from smiscope.cli.progress import RunProgress
from smiscope.cli.terminal import err, exit_with, print_verdict, say, warn
from smiscope.plan import read_plan
from smiscope.plan.schema import with_implied_limits
from smiscope.run import pending as resuming
from smiscope.run.loop import describe, run_targets
from smiscope.run.pending import Pending, new_run, resumed_run
from smiscope.targets import Target, parse_targets
from smiscope.targets.names import presumed_facts
from smiscope_core.model import SmiscopeError
from smiscope_core.store import Store


@click.command()
@click.argument("plan_name", metavar="PLAN")
@options.target_option("vm")
@click.option(
    "--peer",
    "peers",
    multiple=True,
    metavar="TARGET",
    callback=options.read_targets,
    help="The other end for netperf, or further nodes for mpi.",
)
@options.injector_option
@values.out_option("results/PLAN-DATE-TIME")
@click.option("--resume", is_flag=True, help="Finish the run in --out, or the plan's latest.")
@click.option("--skip-cut", is_flag=True, help="With --resume: give up the trial that was cut.")
@click.option("--dry-run", is_flag=True, help="Print the schedule and the expected time.")
@click.option("--no-report", is_flag=True, help="Only measure; `smiscope report` comes later.")
@options.permit_options()
def command(
    plan_name: str,
    targets: list[Target],
    peers: list[Target],
    injector: Target | None,
    out: Path | None,
    resume: bool,
    skip_cut: bool,
    dry_run: bool,
    no_report: bool,
    flags: options.PermitFlags,
) -> None:
    """Runs PLAN, a TOML file or a built-in plan, then writes the report.

    Several --target options give a side-by-side report. Exits 3 if a limit or a deadline is
    broken, and 4 if one is not shown to hold.
    """
    if skip_cut and (dry_run or not resume):
        raise click.UsageError("--skip-cut goes with --resume, and not with --dry-run.")
    plan, notices = read_plan(plan_name, read_trace)
    warn(notices)
    chosen = values.was_given("targets")
    if resume:
        pending = resumed_run(plan, out, targets if chosen else [], peers, injector)
    else:
        own = parse_targets(() if chosen else plan.targets)
        pending = new_run(plan, own or targets, peers, injector)
    warn(pending.notices)
    if dry_run:
        print_schedule(pending.plan, pending.schedule, pending.targets, pending.peers)
        return
    store = pending.store(out)
    resume_line = options.resume_command("run", store.folder)
    progress = RunProgress(len(store.manifest.schedule), len(pending.schedule))
    permits = flags.permits(Consent(flags.yes, progress.hide))
    errors = {}
    if not no_report and all(presumed_facts(t).clock == "exact" for t in pending.targets):
        # The exact clock cannot tell that the host is busy, so the report need not wait for this.
        Thread(target=import_module, args=["smiscope.cli.report"]).start()
    try:
        if pending.schedule:
            with store.writing():
                _handle_cut_trials(store, pending, skip_cut)
                errors = run_targets(store, pending, permits, progress)
    except KeyboardInterrupt:
        raise SmiscopeError(
            f"Interrupted. Finished trials are kept; go on with: {resume_line}"
        ) from None
    except click.Abort:
        store.discard_if_unused()
        raise
    finally:
        progress.hide()
    _conclude(store, errors, resume_line, no_report, bool(with_implied_limits(pending.plan).limits))


def _handle_cut_trials(store: Store, pending: Pending, skip: bool) -> None:
    for stored in resuming.cut_short(store, {target.name for target in pending.targets}):
        if skip:
            resuming.give_up(stored)
        then = "Skipping it." if skip else "Repeating it; if it hangs the machine, add --skip-cut."
        say(f"{stored.trial.target}: {describe(stored.trial)} was cut short. {then}")


def _conclude(
    store: Store,
    errors: dict[str, SmiscopeError],
    resume_line: str,
    no_report: bool,
    is_judged: bool,
) -> None:
    results = [stored.result for stored in store.trials()]
    failed = sum(result is not None and result.status == "failed" for result in results)
    run = None
    if no_report:
        warn(notice for result in results if result for notice in result.notices)
        err.print(f"Saved in {store.folder}", soft_wrap=True)
    elif any(results):
        # Imported late, so that pandas does not sit in a measured machine's memory.
        run = import_module("smiscope.cli.report").show(store.folder)
    faults = [f"{name}: {error}" for name, error in errors.items()]
    if errors and store.discard_if_unused():
        raise SmiscopeError("\n".join(faults))
    if errors:
        faults.append(f"Finished trials are kept; go on with: {resume_line}")
    if failed:
        faults.append(f"{failed} of {len(results)} trials failed, and are left out of the effects.")
    outcome = None
    if is_judged and any(results):
        run = run or import_module("smiscope_analysis").load(store.folder)
        verdict = import_module("smiscope_analysis.report.limit_wording").limits_verdict(run)
        if (outcome := verdict.outcome) != "pass":
            print_verdict(verdict)
    if faults:
        click.ClickException("\n".join(faults)).show()
    exit_with(outcome, error=bool(faults))
