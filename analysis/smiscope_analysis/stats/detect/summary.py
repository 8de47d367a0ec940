# SPDX-License-Identifier: MIT
"""The figures of one machine, worked out from its raw files."""

from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from smiscope_analysis.readers.detect import UNSEEN, Watch, read_counts, watch_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.detect.rhythm import (
    FEWEST_TO_CALL_IRREGULAR,
    Arrivals,
    Rhythm,
    find_rhythm,
)
from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import SECOND, US, Platform, parse_status, parse_time
from smiscope_core.model.detection import METHOD
from smiscope_core.store import StoredTrial

_MOST_ARRIVALS = 200_000
"""The rhythm is looked for in this many SMIs, from the first."""
_NARROW_NS = 100 * US
"""An unseen SMI is as good as timed if the pause around it is little longer than an SMI."""


@dataclass(frozen=True)
class Summary:
    """None stands for unknown. These are also the keys of `detect --json`."""

    target: str
    platform: Platform
    limit_us: float
    counter: str | None = None
    no_lengths: str | None = None
    """Why lengths were not measured."""
    no_count: str | None = None
    """Why the count is unknown."""
    elapsed_s: float | None = None
    smi_count: int | None = None
    rate_per_s: float | None = None
    cpus: str | None = None
    coverage: float | None = None
    gaps: int | None = None
    smi_gaps: int | None = None
    smi_nmi_gaps: int | None = None
    """Those of `smi_gaps` that held an NMI too, so that the SMI may have been shorter."""
    joined_gaps: int | None = None
    """Those of `smi_gaps` that held several SMIs in a row, and have their total length."""
    generator_gaps: int | None = None
    """The gaps that the injecting generator timed, as it fired between windows."""
    nmi_gaps: int | None = None
    other_gaps: int | None = None
    unknown_gaps: int | None = None
    dropped: int | None = None
    unseen: int | None = None
    """SMIs that were counted and not timed."""
    unbounded: int | None = None
    """Those of `unseen` that may have been over the limit."""
    p50_us: float | None = None
    p99_us: float | None = None
    max_us: float | None = None
    over_limit: int | None = None
    smm_fraction: float | None = None
    regularity: Literal["regular", "irregular"] | None = None
    period_us: float | None = None
    burst: int | None = None
    other_max_us: float | None = None
    """This and the next two are of the gaps in which no SMI was counted."""
    other_over_limit: int | None = None
    other_period_us: float | None = None


def summarise(run: Run, stored: StoredTrial) -> Summary:
    return run.cached(("detect-summary", stored.trial.index), lambda: _summarise(run, stored))


def lengths(gaps: pd.DataFrame) -> Distribution:
    return Distribution.from_samples(gaps["length_ns"].to_numpy() / US)


def _summarise(run: Run, stored: StoredTrial) -> Summary:
    damaged = stored.trial.index in run.damaged
    method = {} if damaged else parse_status(stored.raw.text(METHOD))
    limit_ns = parse_time(run.manifest.plan["limit"])
    summary = Summary(
        target=stored.trial.target,
        platform=run.facts(stored.trial.target).platform,
        limit_us=limit_ns / US,
        counter=method.get("counter"),
        no_lengths=method.get("no_lengths"),
        no_count=method.get("no_count"),
    )
    if watch := watch_of(run, stored):
        summary = _with_gaps(_with_count(summary, watch.elapsed_ns, watch.smi_count), watch)
        return summary if watch.smi_count is None else _with_smis(summary, watch, watch.smi_count)
    counts = None if damaged else read_counts(stored.raw)
    if counts is None:
        return summary
    elapsed_ns, smi_count = map(int, counts.iloc[-1])
    return _with_count(summary, elapsed_ns, None if summary.no_count else smi_count)


def _with_count(summary: Summary, elapsed_ns: int, smi_count: int | None) -> Summary:
    elapsed_s = elapsed_ns / SECOND
    rate = smi_count / elapsed_s if smi_count is not None and elapsed_s else None
    summary = replace(summary, elapsed_s=elapsed_s, smi_count=smi_count, rate_per_s=rate)
    return replace(summary, smm_fraction=0.0) if smi_count == 0 else summary


def _with_gaps(summary: Summary, watch: Watch) -> Summary:
    """Adds what is known with or without a counter."""
    labels = watch.gaps["label"]
    long_others = watch.others[watch.others["length_ns"] / US > summary.limit_us]
    rhythm = _rhythm(long_others.assign(smis=1), exact=True)
    return replace(
        summary,
        cpus=watch.cpus,
        coverage=min(1.0, watch.watched_ns / watch.elapsed_ns) if watch.elapsed_ns else 0.0,
        gaps=int((labels != UNSEEN).sum()),
        generator_gaps=int((watch.gaps["timed_by"] == "generator").sum()),
        nmi_gaps=int((labels == "nmi").sum()),
        other_gaps=int((labels == "other").sum()),
        unknown_gaps=int((labels == "unknown").sum()),
        smi_gaps=len(watch.smis),
        smi_nmi_gaps=int((labels == "smi+nmi").sum()),
        joined_gaps=int((watch.smis["smis"] > 1).sum()),
        dropped=watch.dropped,
        other_max_us=watch.other_max_ns / US or None,
        other_over_limit=len(long_others),
        other_period_us=rhythm.period_ns / US if rhythm else None,
    )


def _with_smis(summary: Summary, watch: Watch, smi_count: int) -> Summary:
    smis, unseen = watch.smis, watch.unseen
    timed = int(smis["smis"].sum())
    bounded = int(unseen["smis"][unseen["length_ns"] / US <= summary.limit_us].sum())
    tail = lengths(smis)
    fraction = summary.smm_fraction
    if timed:
        # Unseen SMIs are taken to be as long as the rest, on average.
        smm_ns = int(smis["length_ns"].sum()) * smi_count / timed
        fraction = min(1.0, smm_ns / watch.elapsed_ns)
    summary = replace(
        summary,
        unseen=max(0, smi_count - timed),
        unbounded=max(0, smi_count - timed - bounded),
        p50_us=tail.quantile(0.5),
        p99_us=tail.quantile(0.99),
        max_us=watch.smi_max_ns / US if watch.smi_max_ns else tail.max_us,
        over_limit=int((smis["length_ns"] / US > summary.limit_us).sum()),
        smm_fraction=fraction,
    )
    counted = watch.gaps[watch.gaps["smis"] > 0]
    narrow_ns = 2 * (summary.p50_us or 0) * US + _NARROW_NS
    exact = (counted["label"] != UNSEEN) | (counted["length_ns"] <= narrow_ns)
    if rhythm := _rhythm(counted, exact):
        period_us = rhythm.period_ns / US
        return replace(summary, regularity="regular", period_us=period_us, burst=rhythm.burst)
    # Much that is missing would make any series look irregular.
    can_tell = exact.sum() >= max(FEWEST_TO_CALL_IRREGULAR, len(exact) / 2)
    return replace(summary, regularity="irregular" if can_tell and watch.pauses.complete else None)


def _rhythm(gaps: pd.DataFrame, exact: "pd.Series[bool] | bool") -> Rhythm | None:
    gaps = gaps.assign(exact=exact)[gaps["smis"].cumsum() <= _MOST_ARRIVALS]
    starts_ns = gaps["start_ns"] - gaps["start_ns"].min()
    return find_rhythm(Arrivals.of(starts_ns, gaps["length_ns"], gaps["smis"], gaps["exact"]))
