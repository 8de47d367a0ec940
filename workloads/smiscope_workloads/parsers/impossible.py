# SPDX-License-Identifier: MIT
"""Finds the latencies that no machine had: wrapped, negative, or a counter's starting value."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from smiscope_core.model import Notice
from smiscope_workloads.parsers.latency import Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.metrics import impossible_figures, is_wrapped, shorten_list
from smiscope_workloads.parsers.truncation import missing_data

_WORDS = {"min": "minimum", "mean": "mean", "max": "maximum"}
_MAX_SAMPLES = 10**15
_EARLY = (
    "A thread that wakes early gives a negative or wrapped latency: check the timer's "
    "calibration and the clock source."
)


def validated_log(
    tool: str, runs: Iterable[ToolRun], notices: Sequence[Notice], earliest_us: float = 0
) -> Log:
    """Returns the runs that hold anything, with their impossible figures made unknown.

    `earliest_us` is below zero for a tool whose threads may wake early.
    """
    kept, notes = [], list(notices)
    for run in (run for run in runs if run.series):
        series = tuple(
            _validate_figures(_validate_counts(part, notes), earliest_us) for part in run.series
        )
        pairs = zip(run.series, series, strict=True)
        if dropped := [
            text for printed, part in pairs for text in _describe_invalid(printed, part)
        ]:
            early = any(_is_early(part, earliest_us) for part in run.series if part.samples != 0)
            remedy = _EARLY if early and "latency" in series[0].kind else ""
            notes.append(replace(impossible_figures(dropped), remedy=remedy))
        empty = [f"the {part.subject}" for part in series if part.samples == 0]
        if empty and not run.thresholded:
            text = f"There are no samples, and so no figures, for {shorten_list(empty)}."
            notes.append(missing_data(text, "Measure for longer, or on fewer CPUs."))
        kept.append(replace(run, series=series))
    return Log(tool, tuple(kept), tuple(notes), signed=earliest_us < 0)


def _validate_counts(part: ThreadLatencies, notices: list[Notice]) -> ThreadLatencies:
    counts = (part.samples or 0, part.overflows or 0, *part.histogram.values())
    if min(counts) >= 0 and max(counts) < _MAX_SAMPLES:
        return part
    notices.append(impossible_figures([f"the counts of samples for the {part.subject}"]))
    return replace(part, samples=None, overflows=None, histogram={})


def _printed(part: ThreadLatencies) -> dict[str, float]:
    figures = {"min": part.min_us, "mean": part.mean_us, "max": part.max_us}
    return {name: us for name, us in figures.items() if us is not None}


def _is_early(part: ThreadLatencies, earliest_us: float) -> bool:
    return any(us < earliest_us or is_wrapped(us) for us in _printed(part).values())


def _validate_figures(part: ThreadLatencies, earliest_us: float) -> ThreadLatencies:
    printed = _printed(part)
    # The tools start the minimum high and the maximum low, and the first sample moves both.
    untouched = part.samples is None and printed.get("min", 0) > 0 >= printed.get("max", 1)
    if part.samples == 0 or untouched:
        return ThreadLatencies(part.kind, part.place, 0, overflows=0)
    invalid = {name for name, us in printed.items() if us < earliest_us or is_wrapped(us)}
    if "max" in invalid:
        invalid.add("mean")  # The same sample is in the sum.
    invalid |= _contradictions(
        {k: us for k, us in printed.items() if k not in invalid}, part.bucket_width_us
    )
    known = {name: us for name, us in printed.items() if name not in invalid}
    minimum, mean, maximum = map(known.get, _WORDS)
    return replace(
        part, min_us=minimum, mean_us=mean, max_us=maximum, invalid=part.invalid | invalid
    )


def _contradictions(figures: dict[str, float], bucket_width_us: float) -> set[str]:
    minimum, mean, maximum = map(figures.get, _WORDS)
    rounding = max(bucket_width_us, 1)
    if minimum is not None and maximum is not None and minimum > maximum:
        if mean is None:
            return {"min", "max"}
        return {"min"} if mean <= maximum else {"max"} if mean >= minimum else set(_WORDS)
    low = mean is not None and minimum is not None and mean < minimum - rounding
    high = mean is not None and maximum is not None and mean > maximum + rounding
    return {"mean"} if low or high else set()


def _describe_invalid(printed: ThreadLatencies, part: ThreadLatencies) -> list[str]:
    return [
        f"the {_WORDS[name]} {part.subject} ({us:.10g} us)"
        for name, us in _printed(printed).items()
        if name in part.invalid
    ]
