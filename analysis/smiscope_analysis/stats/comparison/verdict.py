# SPDX-License-Identifier: MIT
"""This module judges each difference. A pass needs its upper bound to be within the limit."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from smiscope_analysis.stats.comparison import bounds
from smiscope_analysis.stats.comparison.difference import Difference, Side
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.series import distributions
from smiscope_core.model import Events, Outcome

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome | None = None
    """This is None if the figure is not judged."""
    at_most: float = math.nan
    """This is the one-sided 95% bound on the share by which B is worse."""
    is_undecided: bool = False
    """This is set if the figure is left out because no bound on it can be tight enough."""


def judge_rows(
    rows: Sequence[Difference], limit: float, named: bool
) -> dict[Difference, Judgement]:
    """Judges the rows. With `named`, the user chose the metrics, so each counts as a main one."""
    main = {row for row in rows if named or row.b.series.main or _is_judged_count(row)}
    # Side counts, such as late ticks or retransmissions, swing by multiples between like runs.
    judged = [r for r in rows if r.metric.better and (r.metric.unit != "count" or r in main)]
    # Each figure that is noisy enough to pass the limit by chance is a chance of a false alarm.
    noisy = max(sum(_is_noisy(row, limit) for row in judged if row in main), 1)
    variances = defaultdict(list)
    for row in (row for row in judged if _has_trials(row) and row.scale == "ratio"):
        variances[row.metric.name].append(bounds.trial_variance(row))
    usual = {name: sum(some) / len(some) for name, some in variances.items()}
    found = dict.fromkeys(rows, Judgement())
    for row in judged:
        like = usual.get(row.metric.name, math.nan) if row.scale == "ratio" else math.nan
        found[row] = _judge(row, limit + _ROUNDING, row in main, noisy, like)
        if named and found[row].is_undecided:
            found[row] = Judgement("unsure", found[row].at_most)
    return found


def judge_interval(worse: Interval, limit: float) -> Judgement:
    """Fails if B is past the limit, and worse beyond chance."""
    if worse.high <= limit + _ROUNDING:
        return Judgement("pass", worse.high)
    return Judgement("fail" if worse.value > limit and worse.low > 0 else "unsure", worse.high)


def judge_maximum(a: Distribution, b: Distribution, limit: float, among: int) -> Judgement:
    """Judges a maximum as it was seen, since it has no upper bound.

    It fails if it has doubled, or if more of B's samples are past the limit than chance allows.
    """
    before, after = a.max_us or 0, b.max_us or 0
    if after <= before * (1 + limit + _ROUNDING):
        return Judgement("pass")
    chance = bounds.chance_of_excess(a, b, before * (1 + limit))
    is_clear = after > before * (2 + limit) or chance < bounds.ALPHA / among
    return Judgement("fail" if is_clear else "unsure")


def _is_judged_count(row: Difference) -> bool:
    """Tells whether a count is of misses, SMIs, or a tool's gaps with a known time or none seen."""
    if row.metric.counts_events:
        timed = all(events and events.exposure for events in map(_events, (row.a, row.b)))
        return timed or 0 in (row.a.value, row.b.value)
    return row.metric.misses or row.metric.events is not None


def _has_trials(row: Difference) -> bool:
    return min(len(row.a.points), len(row.b.points)) > 1


def _is_noisy(row: Difference, limit: float) -> bool:
    is_count = row.metric.misses or row.metric.events is not None
    return bool(row.b.value) if is_count else row.worsening.high - row.worsening.low > limit


def _judge(row: Difference, limit: float, main: bool, noisy: int, usual: float) -> Judgement:
    a, b = _events(row.a), _events(row.b)
    if a and b:
        found = _judge_counts(row, a, b, limit, noisy)
    elif _has_trials(row):
        found = _judge_trials(row, limit, main, noisy, usual)
    else:
        found = _judge_single(row, limit, noisy)
    if found.outcome != "pass" and _within_resolution(row, found):
        return replace(found, outcome=None, is_undecided=True)
    flatters_b = "upper" if row.metric.better == "higher" else "lower"
    if found.outcome == "pass" and any(metric.bound == flatters_b for metric in row.b.metrics):
        return Judgement("unsure")
    is_side = not main or (row.metric.counts_events and not row.b.series.main)
    if found.outcome == "unsure" and is_side and _cannot_be_settled(row, found, limit):
        return replace(found, outcome=None, is_undecided=True)
    return found


def _cannot_be_settled(row: Difference, found: Judgement, limit: float) -> bool:
    """Tells whether a side metric shows no regression, and can never be shown to have none.

    A maximum only grows with more trials, and one stray sample moves it. So it stands in the way
    of a pass only if it is past the limit, and has either doubled or risen beyond chance.
    """
    worse = row.worsening
    if row.metric.statistic == "max" and _has_trials(row):
        return worse.value <= limit or (worse.value <= 1 + limit and worse.low <= 0)
    return (math.isnan(found.at_most) or row.metric.counts_events) and worse.value <= limit


def _events(side: Side) -> Events | None:
    metrics = side.metrics
    if metrics and all(metric.events for metric in metrics):
        return Events.pooled(metric.events for metric in metrics if metric.events)
    if side.series.metric.misses:
        return Events.pooled(Events.singles(metric.value or 0, metric.among) for metric in metrics)
    return None


def _judge_counts(row: Difference, a: Events, b: Events, limit: float, noisy: int) -> Judgement:
    if not (a.exposure and b.exposure):
        a, b = (replace(e, exposure=len(side.points)) for e, side in ((a, row.a), (b, row.b)))
    if b.count and not (a.count or row.metric.misses):
        return Judgement("fail", math.inf)  # A machine that was clean has begun to pause.
    if not _has_trials(row):
        return judge_interval(bounds.from_counts(a, b, noisy), limit)
    counts = [side.sample.values for side in (row.a, row.b)]
    spread = sum(float(some.var(ddof=1)) for some in counts)
    level = sum(float(some.mean()) for some in counts)
    worse = bounds.from_counts(a, b, noisy, spread / level if level else 0)
    if a.count and b.count:
        # A regular load causes the same misses in every trial, which only the trials can show.
        longer = (b.exposure or 1) / len(counts[1]) / ((a.exposure or 1) / len(counts[0]))
        per_trial = row.metric.unit == "count"
        high = (bounds.from_trials(row, math.nan) + 1) / (longer if per_trial else 1) - 1
        worse = replace(worse, high=max(high, worse.value))
    return judge_interval(worse, limit)


def _judge_trials(row: Difference, limit: float, main: bool, noisy: int, usual: float) -> Judgement:
    at_most = bounds.from_trials(row, usual)
    if at_most <= limit:
        return Judgement("pass", at_most)
    # Among dozens of side metrics one would often differ by chance, so they need more.
    is_clear = row.worsening_among(noisy).low > (0 if main else limit)
    is_clear = is_clear or _far_apart(row, limit, noisy)
    return Judgement("fail" if row.worsening.value > limit and is_clear else "unsure", at_most)


def _far_apart(row: Difference, limit: float, noisy: int) -> bool:
    """Tells whether even B's best trial is far worse than A, however much B varies."""
    if row.scale != "ratio" or min(len(row.a.points), len(row.b.points)) < 3:
        return False
    sign = 1 if row.metric.better == "lower" else -1
    a, b = (sign * np.log(side.sample.values) for side in (row.a, row.b))
    factor = float(stdtrit(len(a) - 1, 1 - bounds.ALPHA / 2 / noisy)) * math.sqrt(1 + 1 / len(a))
    beyond_a = a.mean() + factor * a.std(ddof=1) + math.log1p(limit)
    return bool(b.min() > min(beyond_a, a.max() + math.log(2 + limit)))


def _judge_single(row: Difference, limit: float, noisy: int) -> Judgement:
    """Judges a side of one trial, where only the samples within it can give a bound."""
    share, worse = row.b.sample.share, row.worsening.value
    if row.metric.better == "lower" and row.b.value == 0 <= row.a.value:
        return Judgement("pass")
    if row.metric.statistic in ("min", "max"):
        a, b = _samples_of_maximum(row.a), _samples_of_maximum(row.b)
        if a and b and row.metric.better == "lower":
            return judge_maximum(a, b, limit, noisy)
        return Judgement("pass" if worse <= limit else "fail")
    if share is not None and row.metric.better == "lower":
        a, b = (Distribution.pooled(side.sample.parts) for side in (row.a, row.b))
        return judge_interval(bounds.from_samples(a, b, share, noisy), limit)
    errors = _standard_error(row.a), _standard_error(row.b)
    if not any(map(math.isnan, errors)):
        return judge_interval(bounds.from_errors(row, errors, noisy), limit)
    return Judgement("unsure" if worse <= limit else "fail")


def _samples_of_maximum(side: Side) -> Distribution | None:
    for point in side.points:
        for samples in distributions(side.series.run, point.measured).values():
            if samples.max_us == side.value:
                return samples
    return None


def _standard_error(side: Side) -> float:
    if len(side.points) > 1:
        return float(side.sample.values.std(ddof=1)) / math.sqrt(len(side.points))
    (metric,), smis = side.metrics, side.points[0].measured.dose.smi_count
    if metric.standard_error is not None:
        return metric.standard_error
    return side.value / math.sqrt(smis) if metric.noise == "counting" and smis else math.nan


def _within_resolution(row: Difference, found: Judgement) -> bool:
    """Tells whether the instrument alone could account for all that is in doubt.

    The gap that an SMI leaves grows by up to a period with where between two ticks it began.
    """
    resolution = max(metric.resolution for metric in row.b.metrics)
    hz = row.a.series.run.facts(row.a.series.target).hz
    paused = all(p.measured.dose.fired for side in (row.a, row.b) for p in side.points)
    if row.metric.noise == "tick" and hz and paused:
        resolution = 1e6 / hz
    is_proved = found.outcome == "fail" and _has_trials(row)
    is_within = bool(resolution and row.a.value) and row.b.value - row.a.value <= resolution
    return is_within and not is_proved
