# SPDX-License-Identifier: MIT
"""Checks that a qualification measured every CPU under its whole load, and met the SMIs."""

import re
from collections.abc import Iterator

from smiscope_analysis.readers.qualification import qualifying_test
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.smis_probe import busy_share
from smiscope_analysis.stats.smis_probe import Sampled, sampled
from smiscope_analysis.text import counted, percent, span
from smiscope_core.model import MS, SECOND, US, Facts, Metric, Notice, Reading
from smiscope_core.model.container import cpus_out_of_reach
from smiscope_core.raw_files import RawFiles
from smiscope_core.store import StoredTrial
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.layout import cpus_in_words, layout_of
from smiscope_workloads.parsers.cyclictest_record import TOTALS, read_totals

LOAD_BUSY = "load_busy"
_SLACK_NS = 10 * MS
_MIN_BUSY = 0.5
"""The default load spins on every CPU that it has."""
_MAX_LUCK = 0.05
"""A machine whose SMIs take twice the limit passes with at most this probability."""
_STRESS_FAULT = re.compile(
    r"^stress-ng: (?:fail|error):.*|^.*\] (?:skipped|failed): [1-9].*|^.*will be skipped.*", re.M
)


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    if (test := qualifying_test(run)) is None:
        return None
    layout = layout_of(test, run.facts(stored.trial.target))
    busy = busy_share(stored.raw, layout.loaded) if layout.loaded else None
    metrics = (Metric(LOAD_BUSY, busy and 100 * busy, "%"),) if layout.loaded else ()
    if stored.result is None or stored.result.status == "partial":  # Its own warning blocks a pass.
        return Reading(metrics)
    notices = (*_short_cpus(test, stored.raw, layout.measured), *_load(test, stored.raw, busy))
    notices += tuple(_confined_load(run.facts(stored.trial.target), layout.loaded))
    seen, condition = sampled(run, stored), stored.trial.condition
    # The lengths of injected SMIs are known, and the limit is judged at their worst phase.
    if seen and (run.stalls(condition) or not run.is_loaded(condition)):
        notices += tuple(_missed_smis(test, seen, len(layout.measured)))
    return Reading(metrics, notices)


def _missed_smis(test: Cyclictest, seen: Sampled, cpus: int) -> Iterator[Notice]:
    """An SMI that falls between two wake-ups delays neither, but the next such SMI may."""
    if not (seen.smm and seen.smm.smi_count and seen.late) or seen.late.spikes:
        return
    limit_ns, smis = test.deadline or 0, seen.smm.smi_count
    # The CPUs wake in turn. An SMI of twice the limit makes a spike of any in its first half.
    chance = min(limit_ns * cpus / test.interval, 1)
    if seen.longest_ns > limit_ns:
        text = (
            f"An SMI took at least {span(seen.longest_ns / US)}, which is over the limit. It "
            "made no spike only because of where it fell between two wake-ups."
        )
    elif (1 - chance) ** smis > _MAX_LUCK:
        text = (
            f"The machine took {counted(smis, 'SMI')}, too few to be sure that one met a wake-up. "
            f"An SMI of up to {span((limit_ns + test.interval / cpus) / US)} can make no spike."
        )
    else:
        return
    remedy = "Measure for longer, or time the SMIs with `smiscope detect`."
    yield Notice("smis-between-wakeups", text, remedy, blocks_pass=True)


def _short_cpus(test: Cyclictest, raw: RawFiles, cpus: set[int]) -> Iterator[Notice]:
    needed_ns = (test.seconds or 0) * SECOND - test.interval - _SLACK_NS
    whole = {one.cpu for one in read_totals(raw.text(TOTALS)) if one.measured_ns >= needed_ns}
    if short := cpus - whole:
        yield Notice(
            "cpus-not-measured",
            f"cyclictest did not measure {cpus_in_words(short)} for the whole duration.",
            "Check that nothing ended it or took a CPU offline, and measure again.",
            blocks_pass=True,
        )


def _confined_load(facts: Facts, loaded: set[int]) -> Iterator[Notice]:
    """A cpuset or a quota makes the load lighter than the one that was asked for."""
    if absent := cpus_out_of_reach(facts) & loaded:
        text = f"stress-ng could not load {cpus_in_words(absent)}, outside its cpuset."
        remedy = "Widen the cpuset, or load the machine yourself and give --no-stress."
        yield Notice("stress-incomplete", text, remedy, blocks_pass=True)
    if facts.cpu_quota is not None and facts.cpu_quota < len(loaded):
        text = f"A CPU quota kept stress-ng from loading {cpus_in_words(loaded)} fully."
        yield Notice("stress-incomplete", text, "Leave out the CPU limit.", blocks_pass=True)


def _load(test: Cyclictest, raw: RawFiles, busy: float | None) -> Iterator[Notice]:
    if fault := _STRESS_FAULT.search(raw.text("stress-ng.txt")):
        text = f'stress-ng did not run all of its load: "{fault[0].partition("] ")[2][:200]}".'
        remedy = "Give --stress only the stressors that work on this machine."
        yield Notice("stress-incomplete", text, remedy, blocks_pass=True)
    elif test.stress is True and (busy or 0) < _MIN_BUSY:
        how = "an unknown share" if busy is None else f"only {percent(busy)}"
        text = f"stress-ng kept its CPUs busy for {how} of the time."
        remedy = "Look for a limit on the CPU time of its cgroup, and measure again."
        yield Notice("stress-incomplete", text, remedy, blocks_pass=True)
