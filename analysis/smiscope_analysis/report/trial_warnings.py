# SPDX-License-Identifier: MIT
"""Warnings about a run's trials, each said once and with the trials that it concerns."""

from collections import defaultdict

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.stats.turns import TURNS_REMEDY, cpus_take_turns
from smiscope_analysis.text import listed
from smiscope_core.model import Notice

_ERROR_LETTERS = 600
_NAMED_FILES = 4


def trial_notices(run: Run) -> list[Notice]:
    trials = measured(run)
    concerned: dict[Notice, list[Measured]] = defaultdict(list)
    for one in trials:
        for notice in dict.fromkeys(one.notices):
            concerned[notice].append(one)
    ended = sum(one.status in ("ok", "failed") for one in trials)
    placed = [
        notice
        if len(some) == ended
        else Notice(notice.code, f"{_name(run, some)}: {notice.text}", notice.remedy)
        for notice, some in concerned.items()
    ]
    return [
        *_unfinished(run, trials),
        *_damage(run, trials),
        *_failures(run, trials),
        *_single_block(run),
        *_taking_turns(run),
        *_modelled_link(run),
        *placed,
    ]


def _name(run: Run, trials: list[Measured]) -> str:
    """`Trials 3 and 9 (openssl, long)`: their numbers, and what they have in common."""
    if run.manifest.kind == "import":
        return listed([file_name(run, one.stored) for one in trials])
    shared = []
    for key, every in (("target", run.targets), ("workload", ()), ("condition", run.conditions)):
        names = list(dict.fromkeys(getattr(one.trial, key) for one in trials))
        if len(names) <= 2 and len(names) != len(every):
            shared.append(" and ".join(names))
    numbers = listed([one.trial.index for one in trials])
    detail = f" ({', '.join(shared)})" if shared else ""
    return f"Trial{'s' if len(trials) > 1 else ''} {numbers}{detail}"


def _unfinished(run: Run, trials: list[Measured]) -> list[Notice]:
    waiting = [one for one in trials if one.status in ("interrupted", "not run")]
    if not waiting:
        return []
    text = f"The run is unfinished: {len(waiting):,} of {len(trials):,} trials have no result."
    if cut := [one for one in waiting if one.status == "interrupted"]:
        text += f" {_name(run, cut)} began and did not end."
    if run.kind == "budget":  # Its own section says how to go on.
        return []
    if run.manifest.kind != "plan":
        return [Notice("run-unfinished", text, "Measure again.")]
    return [
        Notice("run-unfinished", text, "Finish it with `smiscope run PLAN --out RUN --resume`.")
    ]


def _damage(run: Run, trials: list[Measured]) -> list[Notice]:
    some = [one for one in trials if one.trial.index in run.damaged]
    if not some:
        return []
    verb, them = ("are", "them") if len(some) > 1 else ("is", "it")
    causes = " ".join(list(run.damaged.values())[:_NAMED_FILES])
    if len(some) > _NAMED_FILES:
        causes += " trials.csv names the other files."
    text = f"{_name(run, some)} {verb} damaged, and no figure includes {them}: {causes}"
    return [Notice("trials-damaged", text, "Restore the run from a copy, or measure again.")]


def _failures(run: Run, trials: list[Measured]) -> list[Notice]:
    by_error: dict[str, list[Measured]] = defaultdict(list)
    for one in trials:
        if one.status == "failed" and one.trial.index not in run.damaged:
            by_error[(one.error or "No cause was recorded.").strip()].append(one)
    notices = []
    for error, some in by_error.items():
        half = _ERROR_LETTERS // 2
        cause = error if len(error) <= _ERROR_LETTERS else f"{error[:half]} [...] {error[-half:]}"
        folder = f"trials/{some[0].stored.folder.name}"
        text = f"{_name(run, some)} failed, and no figure includes "
        text += f"{'them' if len(some) > 1 else 'it'}: {cause}"
        notices.append(
            Notice("trials-failed", text, f"The output is in the run's folder {folder}.")
        )
    return notices


def _single_block(run: Run) -> list[Notice]:
    blocks = {stored.trial.block for stored in run.finished}
    if run.kind != "plan" or len(blocks) != 1 or len(run.conditions) < 2:
        return []
    text = "One block cannot show how much results vary, so no interval is given."
    return [Notice("single-block", text, "Run three blocks or more.")]


def _modelled_link(run: Run) -> list[Notice]:
    links = {facts.link for facts in run.manifest.facts.values() if facts.link}
    cannot = "It sets the speed, so short SMIs that only take CPU time may cost nothing."
    return [
        Notice("modelled-link", f"The link between the machines is {link}. {cannot}")
        for link in sorted(links)
    ]


def _taking_turns(run: Run) -> list[Notice]:
    names = [target for target in run.targets if cpus_take_turns(run, target)]
    is_paused = any(one.dose.fired or one.dose.smi_count for one in measured(run))
    if not (names and is_paused) or run.kind == "detect":  # Its own section says so.
        return []
    text = (
        f"On the exact clock the CPUs of {listed(names)} take turns, so each pause is too long, "
        "at times by over 1 ms. Latencies and misses are overstated."
    )
    return [Notice("emulated-cpus-take-turns", text, TURNS_REMEDY)]
