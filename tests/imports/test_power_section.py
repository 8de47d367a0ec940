# SPDX-License-Identifier: MIT
"""SMIs against residency and power, from an imported log and from the probe's files."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import lfilter

from smiscope_analysis import load
from smiscope_analysis.report.sections import power
from smiscope_analysis.stats.correlation import correlate
from smiscope_analysis.stats.measures.power import measure
from smiscope_core.model import BASELINE, SECOND, Facts
from support.logs import turbostat_interval, values
from support.runs import LONG, plan_run, sham_of, sham_window, simple_run, window


def drawn(section, kind):
    ax = Figure().add_subplot()
    next(chart for chart in section.charts if chart.name.startswith(f"power-{kind}")).draw(ax)
    return ax


def imported(folder, text):
    trials = [("turbostat", {"log.txt": text})]
    return power.section(load(simple_run(folder, "import", trials, facts=Facts())))


@pytest.mark.parametrize(("truth", "memory"), [(0, 0), (0, 0.7), (0.6, 0.7)])
def test_the_interval_covers_the_truth_though_intervals_are_autocorrelated(truth, memory):
    noise = np.random.default_rng(1).normal(size=(2, 600, 150))
    xs, others = lfilter([1], [1, -memory], noise)[:, :, 50:]
    ys = truth * xs + np.sqrt(1 - truth**2) * others
    found = [correlate(x, y).r for x, y in zip(xs, ys, strict=True)]
    assert 0.93 <= np.mean([r.low <= truth <= r.high for r in found]) <= 0.97


def test_constant_or_short_series_have_no_correlation_or_no_interval():
    rising = np.arange(4.0)
    assert correlate(np.full(4, 0.1), rising) is None
    assert correlate(rising, np.full(4, np.nan)) is None
    assert not correlate(rising, rising**2).r.known


def test_an_imported_log_is_plotted_and_correlated(tmp_path):
    generator = np.random.default_rng(2)
    smis = generator.integers(0, 9, 30)
    text = "".join(turbostat_interval((n, n), 85 - 3 * n + generator.normal()) for n in smis)
    section = imported(tmp_path, text)
    overview, residency = section.findings
    assert f"{smis.sum()} SMIs in 30 intervals" in overview
    assert residency.startswith("Residency (CPU%c6) is lower where there are more SMIs")
    assert "r = -0.99 (95% interval" in residency
    correlations = section.tables[0].frame.set_index("Column")
    assert correlations.loc["CPU%c6", "High"] < -0.95
    assert "PkgWatt" not in correlations.index
    assert set(drawn(section, "residency").lines[0].get_xdata()) == set(smis)
    bars = drawn(section, "timeline").figure.axes[1].patches
    assert sum(bar.get_height() for bar in bars) == smis.sum()


def test_a_log_without_smis_says_that_there_is_no_correlation(tmp_path):
    section = imported(tmp_path, "".join(turbostat_interval(c6=c6) for c6 in (70, 75, 80)))
    assert "never changes" in section.findings[0]
    assert [chart.name.split("-")[1] for chart in section.charts] == ["timeline"]


def snapshot(now_s, c6_us, entries):
    lines = [f"now_ns: {now_s * SECOND}", f"time_of_day: {now_s + 5000}.0"]
    for cpu in (0, 1):
        state = f"/sys/devices/system/cpu/cpu{cpu}/cpuidle/state2"
        lines += [f"{state}/name:C6", f"{state}/time:{c6_us}", f"{state}/usage:{entries}"]
    return "\n".join(lines) + "\n"


def probe_files(trial):
    """The window lasts from 100 to 103 s; of five intervals, the middle two lie inside it."""
    smis, c6 = {BASELINE: (0, 90), "long (sham)": (0, 85)}.get(
        trial.condition, (2, 70 - trial.block)
    )
    rows = [((50, 50), 1)] * 2 + [((smis, smis), c6)] * 2 + [((50, 50), 1)]
    log = "".join(turbostat_interval(*row, time=5099.5 + n) for n, row in enumerate(rows))
    return (sham_window(3 * SECOND, 3) if "sham" in trial.condition else window(3 * SECOND)) | {
        "turbostat.txt": log,
        "cpuidle-begin.txt": snapshot(99, 1_000_000, 10),
        "cpuidle-end.txt": snapshot(104, 5_000_000, 60),
    }


def test_a_trial_counts_only_its_window_and_has_the_kernels_view(tmp_path):
    run = load(plan_run(tmp_path, probe_files, conditions=[LONG], probes=["turbostat"]))
    found = values(measure(run, run.finished[1]))
    assert (found["intervals"], found["smis"], found["cpu_c6"]) == (2, 2, 69)
    assert (found["cpuidle_c6"], found["cpuidle_c6_entries"]) == (80, 20)
    section = power.section(run)
    means = section.tables[1].frame.set_index("Column")
    assert list(means.loc["CPU%c6 (%)", [BASELINE, "long"]]) == [90, 68]
    assert not section.findings
    assert [notice.code for notice in section.notices] == ["sham-missing"]
    assert [bar.get_width() for bar in drawn(section, "states").patches[-2:]] == [90, 68]


def test_the_hardwares_residency_is_reported_net_of_the_sham(tmp_path):
    conditions = [LONG, sham_of(LONG)]
    run = load(plan_run(tmp_path, probe_files, conditions=conditions, probes=["turbostat"]))
    section = power.section(run)
    assert (
        "from 85% with the sham to 68% (-17 points, 95% interval -19.5 to -14.5"
        in section.findings[0]
    )
    assert "own share (-5 points" in section.findings[0]
    assert not section.notices
