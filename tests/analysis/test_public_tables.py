# SPDX-License-Identifier: MIT
"""The tables that the notebooks build on, and the screen of the first run."""

import shutil

import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope_analysis.report.first_look import first_look
from smiscope_core.model import BASELINE, MS, SmiscopeError
from support.detections import detect_run, stream, train
from support.runs import LONG, plan_run
from support.ticking import simulate, tick_files


def test_speeds_are_those_of_the_model_that_wrote_the_run(tmp_path):
    rows = sa.speeds(sa.load(plan_run(tmp_path, cost=1.5, noise=0)))
    assert len(rows) == 6
    for condition, per_s, share in (("short", 500, 0.055), ("long", 1, 0.1)):
        own = rows[rows.condition == condition]
        assert list(own.block) == [1, 2, 3]
        assert list(own.per_s) == pytest.approx([per_s] * 3, rel=0.06)
        assert list(own.share) == pytest.approx([share] * 3)
        assert list(own.speed) == pytest.approx([1 - 1.5 * share] * 3)


def test_tick_intervals_show_the_one_pause(tmp_path):
    def traced(trial):
        pauses = [] if trial.condition == BASELINE else [(301 * MS, 104 * MS)]
        return tick_files("systemtap", [simulate(pauses)], pauses)

    rows = sa.tick_intervals(sa.load(plan_run(tmp_path, traced, conditions=[LONG], blocks=1)))
    assert set(rows.interval_us[rows.condition == BASELINE]) == {4000}
    # The last tick before the pause is at 298 ms, and the next 1 us after its end.
    (late,) = rows[rows.interval_us > 4000].itertuples()
    assert (late.condition, late.interval_us, late.verdict) == ("long", 107_001, "late_smi")


def test_pauses_are_those_recorded(tmp_path):
    rows = sa.pauses(sa.load(detect_run(tmp_path, stream(train(5, 64_000, 180)))))
    assert list(rows.start_us) == [32_000, 96_000, 160_000, 224_000, 288_000]
    assert set(zip(rows.length_us, rows.label, strict=True)) == {(180, "smi")}


def test_a_run_without_the_data_gives_no_rows_or_says_so(tmp_path):
    run = sa.load(plan_run(tmp_path, conditions=[]))
    assert sa.speeds(run).speed.empty
    assert sa.tick_intervals(run).interval_us.empty
    with pytest.raises(SmiscopeError, match="smiscope detect"):
        sa.pauses(run)


@pytest.mark.slow
def test_the_count_misleads_across_lengths_and_the_time_does_not():
    rows = sa.speeds(sa.load(sa.reference("rates")))
    assert list(rows.groupby("pauses").condition.nunique()) == [5, 5, 5]
    assert rows.speed.corr(rows.per_s) ** 2 < 0.05
    assert rows.speed.corr(rows.share) ** 2 > 0.999


@pytest.mark.slow
@pytest.mark.parametrize(("name", "lines"), [("rates", 3), ("quick", 0)])
def test_a_fit_is_drawn_only_through_several_rates(name, lines):
    ax = sa.draw(sa.load(sa.reference(name)), "smi-count-openssl", Figure().add_subplot())
    assert len([line for line in ax.lines if line.get_linestyle() == "-"]) == lines


@pytest.mark.slow
def test_the_first_run_ends_with_one_screen(tmp_path):
    folder = shutil.copytree(sa.reference("tour"), tmp_path / "run")
    result = CliRunner().invoke(main, ["report", str(folder)])
    assert (result.exit_code, result.stderr) == (0, "")
    assert len(result.stdout.splitlines()) <= 24
    run, said = sa.load(folder), " ".join(result.stdout.split())
    assert sa.notices(run) == []
    slowest_ms = sa.trials(run).query("metric == 'frame_time_max'").value.max() / 1000
    assert f'(held) and {slowest_ms:.0f} ms under "long" (missed)' in said
    ticks = sa.tick_intervals(run).query("condition == 'short'")
    assert f'{ticks.interval_us.max() / 1000:.2f} ms under "short"' in said
    assert "smiscope budget control" in said


def test_another_plan_gets_the_usual_report(tmp_path):
    assert first_look(sa.load(plan_run(tmp_path))) is None
