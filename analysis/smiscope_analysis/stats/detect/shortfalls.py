# SPDX-License-Identifier: MIT
"""This module finds a `detect` trial's load, and the shortfalls that block a pass."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from smiscope_analysis.readers.detect.trial import read_injection
from smiscope_analysis.readers.dose import skipped_periods
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.traces import stored_trace
from smiscope_analysis.readers.workload import during_failure
from smiscope_analysis.stats.detect.summary import Summary, summarise
from smiscope_analysis.stats.replay import played_by, replay_of
from smiscope_analysis.text import number, span
from smiscope_core.model import SECOND, US, Notice, Periodic, Replay, parse_status
from smiscope_core.model.detection import INJECTION, MIN_DURATION_SHARE
from smiscope_core.store import StoredTrial


def shortfalls(run: Run, stored: StoredTrial) -> Iterator[Notice]:
    if failure := during_failure(run, stored):
        yield failure
    if stored.result:
        yield from (notice for notice in stored.result.notices if notice.blocks_pass)
    summary, asked = summarise(run, stored), run.detect_options.duration_ns
    asked_s = (asked or 0) / SECOND
    if summary.elapsed_s is not None and summary.elapsed_s < MIN_DURATION_SHARE * asked_s:
        text = f"The measurement ended after {number(summary.elapsed_s)} s of {number(asked_s)} s."
        remedy = "Let the whole measurement run, or ask for a shorter --duration."
        yield Notice("ended-early", text, remedy, blocks_pass=True)
    if run.detect_options.inject:
        yield from _load_shortfalls(run, stored, summary)


def _load_shortfalls(run: Run, stored: StoredTrial, summary: Summary) -> Iterator[Notice]:
    totals = read_injection(stored.raw)
    if stored.injector and (window := stored.raw_of("injector").window()):
        totals = {key: window.change(key) or 0 for key in ("sham_fired", "missed")}
        totals["fired"] = window.fired or 0
    is_sham = run.detect_options.generator == "sham"
    fired = totals.get("sham_fired" if is_sham else "fired")
    if skipped := skipped_periods(fired or 0, totals.get("missed", 0)):
        yield skipped
    raises_smis = not (is_sham or run.detect_options.injects_stalls)
    is_unseen = summary.smi_count == 0 or (summary.smi_count is None and summary.gaps == 0)
    if fired == 0 or (raises_smis and is_unseen):
        text = "No injected pause was seen in the measurement."
        remedy = "Measure for several of the load's periods."
        yield Notice("load-not-delivered", text, remedy, blocks_pass=True)
    if (mix := replay_of(run, stored)) and mix.mixed_sources:
        yield from _mix_shortfalls(run, stored, mix, summary)


def _mix_shortfalls(
    run: Run, stored: StoredTrial, mix: Replay, summary: Summary
) -> Iterator[Notice]:
    """Warns if one source of a mixed load never came, since another cannot stand in for it."""
    played = played_by(run, [stored])
    rarest_s = max(source.period for source in mix.mixed_sources) / SECOND
    if played and played.left_out["too_short"]:
        text = "A source of the mixed load was too short to be played."
        remedy = f"Make it longer than {span(played.overhead_us)}."
        yield Notice("source-not-played", text, remedy, blocks_pass=True)
    elif not played or played.longer_than_played or (summary.elapsed_s or 0) < rarest_s:
        text = "The measurement may have missed a source of the mixed load."
        remedy = f"Measure for several times {number(rarest_s)} s, its longest period."
        yield Notice("source-missed", text, remedy, blocks_pass=True)


def longest_injected_us(run: Run, stored: StoredTrial, elapsed_s: float, *, stalls: bool) -> float:
    """Returns a length that an injected SMI, or with `stalls` any pause, had at least; or 0."""
    status = read_injection(stored.raw)
    if not status.get("fired") or not (stalls or status["is_smi"]):
        return 0
    if replay := replay_of(run, stored):
        # The driver asks for less than a trace says, by what it takes entry and exit to cost.
        return max(_longest_due_ns(run, replay, elapsed_s) - status.get("overhead_ns", 0), 0) / US
    with suppress(ValueError):
        load = Periodic.from_args(parse_status(stored.raw.text(INJECTION)).get("settings", ""))
        return load.shortest_ns / US
    return 0


def _longest_due_ns(run: Run, replay: Replay, elapsed_s: float) -> int:
    if replay.recorded.loop_ns <= elapsed_s * SECOND:
        return replay.longest_ns
    if replay.phase is not None:
        return 0
    trace = stored_trace(run, replay.recorded)
    due_ns = (np.asarray(trace.starts_ns) - (replay.offset or 0)) % trace.loop_ns
    return int(np.asarray(trace.lengths_ns)[due_ns < elapsed_s * SECOND].max(initial=0))
