# SPDX-License-Identifier: MIT
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from smiscope_analysis.report.tails import _steps
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.intervals import (
    Sample,
    independent,
    mean_interval,
    paired,
    slope_by_block,
)

quick = settings(max_examples=30, derandomize=True, deadline=None)
samples = st.lists(st.integers(1, 50), min_size=1, max_size=40)


def pooled(parts, share):
    return Sample(np.array([part.quantile(share) for part in parts]), share, parts)


def coverage(intervals, truth):
    return np.mean([interval.low <= truth <= interval.high for interval in intervals])


def test_paired_ratio_is_the_t_interval_of_log_ratios():
    before, after = np.array([100.0, 104, 97]), np.array([90.0, 95, 86])
    expected = scipy_stats.ttest_rel(np.log(after), np.log(before)).confidence_interval()
    found = paired(Sample(before), Sample(after), "ratio")
    assert (found.low, found.high) == pytest.approx(np.exp(expected))


def test_independent_difference_is_welchs_interval():
    first, second = np.array([0.0, 4, 1]), np.array([9.0, 5, 16, 11])
    expected = scipy_stats.ttest_ind(second, first, equal_var=False).confidence_interval()
    found = independent(Sample(first), Sample(second), "difference")
    assert (found.low, found.high) == pytest.approx(expected)


def test_one_trial_gives_no_interval():
    one, three = Sample(np.array([2.0])), Sample(np.array([3.0, 4, 5]))
    tail = pooled([Distribution.from_samples(range(1, 100))], 0.99)
    assert not mean_interval([2]).known
    assert not paired(one, one, "ratio").known
    assert not paired(tail, tail, "ratio").known
    assert not independent(one, three, "ratio").known


def test_identical_trials_give_an_interval_of_no_width():
    found = independent(Sample(np.full(3, 2.0)), Sample(np.full(3, 3.0)), "ratio")
    assert (found.low, found.value, found.high) == pytest.approx((1.5, 1.5, 1.5))


def test_ratio_intervals_cover_the_truth_despite_drift_between_blocks():
    random = np.random.default_rng(1)
    drift = random.lognormal(0, 0.2, (1500, 3))
    before, after = (drift * level * random.lognormal(0, 0.02, drift.shape) for level in (1, 0.9))
    intervals = (paired(Sample(b), Sample(a), "ratio") for b, a in zip(before, after, strict=True))
    assert 0.93 <= coverage(intervals, 0.9) <= 0.97


def test_slope_intervals_cover_the_truth_despite_a_shared_baseline():
    random, rates = np.random.default_rng(2), (10, 50, 100)

    def fit():
        noise = random.lognormal(0, 0.01, (3, 4))
        steps = [
            (block, rate, 1 - (1 - rate / 1000) * noise[block, n] / noise[block, 3])
            for block in range(3)
            for n, rate in enumerate(rates)
        ]
        return slope_by_block(steps)

    assert 0.93 <= coverage((fit() for _ in range(1500)), 1e-3) <= 0.97


@pytest.mark.slow
def test_intervals_cover_the_true_ratio_of_quantiles():
    random = np.random.default_rng(3)

    def side(level):
        draws = level * random.exponential(size=(3, 1000)) * random.lognormal(0, 0.05, (3, 1))
        return pooled([Distribution.from_samples(row) for row in draws], 0.99)

    intervals = (paired(side(1), side(2), "ratio") for _ in range(1000))
    assert 0.93 <= coverage(intervals, 2) <= 0.97


@quick
@given(st.lists(samples, min_size=1, max_size=4), st.sampled_from([0, 0.5, 0.9, 0.99, 1]))
def test_a_pooled_quantile_is_that_of_all_the_samples(groups, share):
    parts = [Distribution.from_samples(group) for group in groups]
    expected = np.quantile(np.concatenate(groups), share, method="inverted_cdf")
    assert Distribution.pooled(parts).quantile(share) == expected
    assert pooled(parts, share).figure("ratio") == expected


def test_an_empty_distribution_has_no_quantile():
    assert Distribution.from_counts([5], [0]).quantile(0.5) is None


def test_thinning_a_tail_keeps_its_lone_spikes():
    body = np.random.default_rng(4).normal(4000, 5, 100_000)
    values, shares = _steps(Distribution.from_samples([*body, 9_000, 104_000]))
    assert len(values) < 2_000
    assert list(values[-2:]) == [9_000, 104_000]
    assert shares[-1] == 1 / 100_002


@quick
@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=9), st.sampled_from([500, 990, 999]))
def test_a_quantile_of_counts_has_the_rank_that_whole_numbers_give(counts, per_mille):
    counts = [*counts, -sum(counts) % 1000]
    rank = sum(counts) * per_mille // 1000
    expected = next(n for n in range(len(counts)) if sum(counts[: n + 1]) >= rank)
    found = Distribution.from_counts(range(len(counts)), counts).quantile(per_mille / 1000)
    assert found == expected


@pytest.mark.parametrize("total", [1_000, 7_000, 29_000, 10**9])
def test_a_quantile_that_falls_on_a_step_stays_below_it(total):
    tail = Distribution.from_counts([1, np.inf], [total - total // 1000, total // 1000])
    assert (tail.quantile(0.999), tail.max_us) == (1, np.inf)
