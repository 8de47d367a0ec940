# SPDX-License-Identifier: MIT
"""This module gives each warning about a run's trials once, and names the trials concerned."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.stats.turns import cpus_take_turns, turns_notice
from smiscope_analysis.text import listed
from smiscope_core.model import Notice

_MAX_ERROR_LENGTH = 600
_MAX_NAMED_FILES = 4


def trial_notices(run: Run) -> list[Notice]:
    trials = measured(run)
    concerned: dict[Notice, list[Measured]] = defaultdict(list)
    for one in trials:
        for notice in dict.fromkeys(one.notices):
            concerned[notice].append(one)
    ended = sum(one.status in ("ok", "partial", "failed") for one in trials)
    checks = _unfinished, _damage, _failures, _setup
    notices = [notice for check in checks for notice in check(run, trials)]
    for notice, some in concerned.items():
        named = replace(notice, text=f"{_name(run, some)}: {notice.text}")
        notices.append(notice if len(some) == ended else named)
    return notices


def _name(run: Run, trials: list[Measured]) -> str:
    """Names trials by number and by what they share, as in `Trials 3 and 9 (openssl, long)`."""
    if run.kind == "import":
        return listed([file_name(run, one.stored) for one in trials])
    if run.kind == "detect":
        return f"The measurement of {listed([one.trial.target for one in trials])}"
    shared = []
    for key, every in (("target", run.targets), ("workload", ()), ("condition", run.conditions)):
        names = list(dict.fromkeys(getattr(one.trial, key) for one in trials))
        if len(names) <= 2 and len(names) != len(every):
            shared.append(" and ".join(names))
    numbers = listed([one.trial.index for one in trials])
    detail = f" ({', '.join(shared)})" if shared else ""
    return f"Trial{'s' if len(trials) > 1 else ''} {numbers}{detail}"


def _unfinished(run: Run, trials: list[Measured]) -> Iterator[Notice]:
    waiting = [one for one in trials if one.status in ("interrupted", "not run")]
    if waiting and run.kind != "budget":  # A search's own section says how to go on.
        text = f"The run is unfinished: {len(waiting):,} of {len(trials):,} trials have no result."
        if cut := [one for one in waiting if one.status == "interrupted"]:
            text += f" {_name(run, cut)} began and did not end."
        resume = "Finish it with `smiscope run PLAN --out RUN --resume`."
        yield Notice("run-unfinished", text, resume if run.kind == "plan" else "Measure again.")


def _damage(run: Run, trials: list[Measured]) -> Iterator[Notice]:
    if some := [one for one in trials if one.trial.index in run.damaged]:
        verb, them = ("are", "them") if len(some) > 1 else ("is", "it")
        causes = " ".join(list(run.damaged.values())[:_MAX_NAMED_FILES])
        if len(some) > _MAX_NAMED_FILES:
            causes += " The data of the trials name the other files."
        text = f"{_name(run, some)} {verb} damaged, and no figure includes {them}: {causes}"
        yield Notice("trials-damaged", text, "Restore the run from a copy, or measure again.")


def _failures(run: Run, trials: list[Measured]) -> Iterator[Notice]:
    failed = (t for t in trials if t.status == "failed" and t.trial.index not in run.damaged)
    by_error = grouped(failed, lambda one: (one.error or "No cause was recorded.").strip())
    for error, some in by_error.items():
        half, them = _MAX_ERROR_LENGTH // 2, "them" if len(some) > 1 else "it"
        cause = (
            error if len(error) <= _MAX_ERROR_LENGTH else f"{error[:half]} [...] {error[-half:]}"
        )
        text = f"{_name(run, some)} failed, and no figure includes {them}: {cause}"
        remedy = f"The run keeps the output, in the folder of trial {some[0].trial.index}."
        yield Notice("trials-failed", text, remedy)


def _setup(run: Run, trials: list[Measured]) -> Iterator[Notice]:
    """Warns of what the number of blocks and the emulator keep the figures from showing."""
    blocks = {stored.trial.block for stored in run.finished}
    if run.kind == "plan" and len(blocks) == 1 and len(run.conditions) > 1:
        text = "One block cannot show how much results vary, so no interval is given."
        yield Notice("single-block", text, "Run three blocks or more.")
    names = [target for target in run.targets if cpus_take_turns(run, target)]
    is_paused = any(one.dose.fired or one.dose.smi_count for one in trials)
    if names and is_paused and run.kind != "detect":  # The section of `detect` says so itself.
        yield turns_notice(
            f"On the exact clock the CPUs of {listed(names)} take turns, so each pause is too "
            "long, at times by over 1 ms. Latencies and misses are overstated."
        )
    for link in sorted({facts.link for facts in run.manifest.facts.values() if facts.link}):
        effect = "It sets the speed, so short SMIs that only take CPU time may cost nothing."
        yield Notice("modelled-link", f"The link between the machines is {link}. {effect}")
