# SPDX-License-Identifier: MIT
"""Explains simulated events with each kind of recording, through the API and the command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope_analysis.readers.imports.files import imported_file, text_of_file
from smiscope_analysis.readers.imports.runs import save_run
from smiscope_core.model import MS, SECOND, US, SmiscopeError
from support.sampler_output import write_journal
from support.spiking import (
    EPOCH,
    detect_run,
    events_file,
    every,
    finished,
    gaps_text,
    merged,
    sampler_lines,
    scattered,
)

SECONDS = 20
SMIS = every(250 * MS, 2 * MS, SECONDS, phase=103 * MS)
STALLS = every(250 * MS, 2 * MS, SECONDS, phase=211 * MS)
STALLS = STALLS[0] + np.random.default_rng(0).integers(-80, 80, 80) * MS, STALLS[1]


def met(path, *pauses, offset=0):
    """Writes an event for each pause, which it meets whole, and as many quick ones again."""
    starts = merged(*pauses)[0] - 20 * US
    due = np.r_[starts, starts - 900 * US, starts - 800 * US]
    return events_file(path, due + offset, finished(due, 50 * US, merged(*pauses)) + offset)


@pytest.fixture
def events(tmp_path):
    return met(tmp_path / "events.csv", SMIS, STALLS)


@pytest.fixture
def run(tmp_path):
    return detect_run(tmp_path / "run", gaps_text(SMIS, SECONDS))


def counts(events, smis, **options):
    summary = sa.explain(events, smis=smis, **{"over": "1ms"} | options).summary()
    return [summary[key] for key in ("by_smi", "not_smi", "unsure")], summary["warning_codes"]


def smiscope(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_stores_a_run_that_needs_neither_file(tmp_path, events, run):
    out = tmp_path / "out"
    result = smiscope("explain", events, "--smis", run, "--over", "1ms", "--out", out, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [found[key] for key in ("spikes", "by_smi", "not_smi", "unsure")] == [160, 80, 80, 0]
    assert found["by_chance"] == pytest.approx(160 * (2.05 + 2) / 250, rel=0.01)
    assert found["sources"] == [{"period_us": 250e3, "p50_us": 2e3, "max_us": 2e3, "spikes": 80}]
    rows = events.read_text().splitlines()
    for folder in run, out / "report":
        shutil.rmtree(folder)
    events.unlink()
    assert "80 of 160 spikes were SMIs." in smiscope("report", out).stdout
    assert sa.explanation(sa.load(out)).summary().items() <= found.items()
    table = pd.read_csv(out / "report/spikes.csv", dtype=str)
    assert [rows[int(n) - 1].split(",")[0] for n in table["line"]] == list(table["start_unix_s"])


def test_exit_status(tmp_path, events, run):
    late = met(tmp_path / "late.csv", STALLS, offset=1000 * SECOND)
    result = smiscope("explain", late, "--smis", run, "--over", "1ms")
    assert result.exit_code == 4
    assert "The recording is of 2026-06-09 10:13:20 to 10:13:40 UTC" in result.stdout
    result = smiscope("explain", events, "--smis", run, "--over", "1s")
    assert (result.exit_code, "None of 480 events" in result.stdout) == (0, True)
    assert smiscope("explain", events, "--smis", run, "--over", "1ms").exit_code == 0
    assert smiscope("explain", events, "--over", "1ms").exit_code == 1
    assert smiscope("explain", events, "--over", "1ms", "--time-zone", "Mars").exit_code == 2


def test_a_passive_run_and_a_journal(tmp_path, events):
    lines = sampler_lines(SMIS, SECONDS, 997 * US)
    passive = detect_run(tmp_path / "passive", "\n".join([*lines, ""]), "smis.txt")
    write_journal(tmp_path / "journal", lines)
    assert counts(events, passive) == counts(events, tmp_path / "journal") == ([80, 80, 0], [])


def test_a_guests_counter_clears_no_spike(tmp_path, events):
    nothing = SMIS[0][:0], SMIS[1][:0]
    write_journal(
        tmp_path / "journal", sampler_lines(nothing, SECONDS, 997 * US), platform="virtual"
    )
    found, codes = counts(events, tmp_path / "journal")
    assert (found, codes[0]) == ([0, 0, 160], "spikes-in-guest")
    text = gaps_text(SMIS, SECONDS, "other")
    assert counts(events, detect_run(tmp_path / "run", text, platform="virtual"))[0] == [0, 80, 80]


@pytest.mark.parametrize("kind", ["run", "journal"])
@pytest.mark.parametrize(("step_s", "unsure"), [(100, 8), (-3, 40)])
def test_a_step_of_the_clock(tmp_path, kind, step_s, unsure):
    """It falls between the totals of seconds 9 and 10. Set back, it also repeats two seconds."""
    lines = sampler_lines(SMIS, SECONDS, 997 * US, lambda s: EPOCH + (s >= 10) * step_s * SECOND)
    if kind == "run":
        detect_run(tmp_path / kind, "\n".join([*lines, ""]), "smis.txt")
    else:
        write_journal(tmp_path / kind, lines)
    starts = merged(SMIS, STALLS)[0] - 20 * US
    is_smi, at_step = np.isin(starts + 20 * US, SMIS[0]), starts // SECOND == 9
    starts += (starts > 9.5 * SECOND) * step_s * SECOND
    events = events_file(tmp_path / "events.csv", starts, starts + 2050 * US)
    labels = sa.explain(events, smis=tmp_path / kind, over="100us").spikes["label"].to_numpy()
    sure = (labels != "unsure") & (~at_step | (step_s > 0))
    assert (labels[sure] == np.where(is_smi, "smi", "not_smi")[sure]).all()
    assert np.count_nonzero(labels == "unsure") == pytest.approx(unsure, abs=0 if step_s > 0 else 8)


@pytest.mark.parametrize(
    ("labels", "totals", "expected", "code"),
    [
        ("unseen", {}, [80, 80, 0], None),
        ("smi", {"smi_count": 81, "dropped": 1}, [80, 0, 80], "pauses-unplaced"),
        ("unknown", {"smi_count": "unknown"}, [0, 80, 80], "pauses-unlabelled"),
        ("unknown", {"smi_count": "unknown", "watched_ns": SECOND}, [0, 0, 160], "low-coverage"),
        ("smi", {"counter": "perf-own", "watched_ns": SECOND}, [80, 0, 80], "low-coverage"),
    ],
)
def test_what_a_gap_detector_missed(tmp_path, events, labels, totals, expected, code):
    run = detect_run(tmp_path / "run", gaps_text(SMIS, SECONDS, labels, **totals))
    found, codes = counts(events, run)
    assert found == expected
    assert code in codes if code else not codes


def test_imported_logs(tmp_path, events):
    ends = EPOCH + SMIS[0][::4] + SMIS[1][::4]
    hwlat = "".join(
        f"ts: {ns // SECOND}.{ns % SECOND:09d}, inner:2000, outer:0, cpu:0, count:1\n"
        for ns in ends
    )
    found = {}
    for name, text in ("hwlat", hwlat), ("gaps", gaps_text(SMIS, SECONDS)):
        (tmp_path / "log").write_text(text)
        save_run([imported_file(text_of_file(tmp_path / "log"), "log", None)], tmp_path / name)
        found[name] = sa.explain(events, smis=tmp_path / name, over="1ms").summary()
    assert (found["gaps"]["by_smi"], found["gaps"]["not_smi"]) == (80, 80)
    assert (found["hwlat"]["unsure"], found["hwlat"]["reasons"]["uncounted"]) == (160, 20)


def test_choosing_a_machine(tmp_path, events):
    texts = {"a": gaps_text(SMIS, SECONDS), "b": gaps_text((SMIS[0][:3], SMIS[1][:3]), SECONDS)}
    run = detect_run(tmp_path / "run", texts)
    with pytest.raises(SmiscopeError, match="--target: a and b"):
        counts(events, run)
    assert counts(events, run, target="b")[0] == [3, 157, 0]


def test_recordings_that_cannot_serve(tmp_path, events):
    old = detect_run(tmp_path / "old", gaps_text(SMIS, SECONDS, unix_offset_ns=None))
    counted = detect_run(tmp_path / "counted", "elapsed_s smi_count\n0 0\n9 36\n", "counts.txt")
    for path, message in (old, "no times of day"), (counted, "when the SMIs"), (events, "neither"):
        with pytest.raises(SmiscopeError, match=f"{message}.*monitor --journal"):
            counts(events, path)


def test_cyclictest_needs_no_second_file(tmp_path):
    due = np.arange(1, 4000) * 5 * MS
    smis = every(245 * MS, 1200 * US, SECONDS, phase=4900 * US)
    stalls = every(1225 * MS, 1900 * US, SECONDS, phase=99_900 * US)
    ends = finished(due, 7 * US, merged(smis, stalls))
    own = np.diff(smis[0].searchsorted(ends), prepend=0)
    rows = enumerate(zip((ends - due) // US, own, strict=True))
    text = "".join(f"{0:8}:{cycle:8}:{us:8}{count:8}\n" for cycle, (us, count) in rows)
    (tmp_path / "log").write_text("Thread 0 Interval: 5500\n" + text)
    found = sa.explain(tmp_path / "log", over="50us")
    summary = found.summary()
    assert (summary["by_smi"], summary["not_smi"]) == (len(smis[0]), len(stalls[0]))
    assert (summary["by_smi_max_us"], summary["not_smi_max_us"]) == (1107, 1807)
    assert "The worst, at 1.807 ms, was not an SMI" in sa.findings(found)[1]


@pytest.mark.parametrize("offset", [-1500 * US, 37 * SECOND + 4 * MS, -7200 * SECOND + 30 * MS])
@pytest.mark.parametrize("period", [None, 10 * MS])
def test_an_offset_is_noticed_and_can_be_applied(tmp_path, offset, period):
    rng = np.random.default_rng(1)
    smis, stalls = scattered(rng, 1, 2 * MS, 60), scattered(rng, 1, 2 * MS, 60)
    run = detect_run(tmp_path / "run", gaps_text(smis, 60))
    if period:
        offset += 10 * MS if offset > 0 else -10 * MS  # A smaller one is lost in the windows.
        write_journal(run := tmp_path / "journal", sampler_lines(smis, 60, period))
    events = met(tmp_path / "events.csv", smis, stalls, offset=offset)
    found = sa.explain(events, smis=run, over="1ms")
    assert found.summary()["not_smi"] == 0
    assert found.offset.offset_ns == pytest.approx(-offset, abs=MS if period else 100 * US)
    assert found.offset.period_ns is None
    option = found.notices[0].remedy.split("--offset=")[1].split(",")[0]
    (by_smi, not_smi, _), codes = counts(events, run, offset=option)
    assert min(by_smi, not_smi) >= 56
    assert "clock-offset" not in codes


def test_the_offset_from_a_periodic_source_is_known_up_to_its_period(tmp_path, run):
    events = met(tmp_path / "events.csv", SMIS, STALLS, offset=30 * MS)
    found = sa.explain(events, smis=run, over="1ms")
    assert found.offset.offset_ns == pytest.approx(-30 * MS, abs=100 * US)
    assert found.offset.period_ns == pytest.approx(250 * MS, rel=0.01)
    assert found.verdict.outcome == "unsure"
    assert counts(events, run, offset="0s")[0][1] > 150


def test_a_few_long_smis_settle_which_multiple_of_the_period_it_is(tmp_path):
    rng = np.random.default_rng(2)
    short, long = every(64 * MS, 200 * US, 60), scattered(rng, 0.1, 5 * MS, 60)
    run = detect_run(tmp_path / "run", gaps_text(merged(short, long), 60))
    events = met(tmp_path / "events.csv", short, long, offset=5 * 64 * MS)
    found = sa.explain(events, smis=run, over="100us")
    assert found.offset.offset_ns == pytest.approx(-320 * MS, abs=50 * US)


def test_times_that_are_logged_late_by_varying_amounts(tmp_path):
    rng = np.random.default_rng(3)
    smis = scattered(rng, 2, 200 * US, 60)
    run = detect_run(tmp_path / "run", gaps_text(smis, 60))
    due = np.r_[smis[0] + rng.integers(0, 900 * US, len(smis[0])), np.arange(500) * 100 * MS]
    ends = due + np.where(np.arange(len(due)) < len(smis[0]), 210 * US, 10 * US)
    found = sa.explain(events := events_file(tmp_path / "e.csv", due, ends), smis=run, over="50us")
    assert "--clock-error=500us" in found.notices[0].remedy
    offset = f"{found.offset.offset_ns}ns"
    assert counts(events, run, over="50us", offset=offset, clock_error="500us")[0][0] > 115


@pytest.mark.parametrize("kind", ["scattered", "timer", "faster timer", "grid", "queues", "few"])
def test_no_offset_is_invented(tmp_path, run, kind):
    write_journal(tmp_path / "journal", sampler_lines(SMIS, SECONDS, 10 * MS))
    for seed in range(3):
        rng = np.random.default_rng(seed)
        anywhere = rng.integers(SECOND, 19 * SECOND, 200)
        starts = {
            "scattered": anywhere,
            "timer": np.arange(1, 19) * SECOND + 40 * MS * seed,
            "faster timer": np.arange(20, 380) * 50 * MS + 17 * MS + seed * MS,
            "grid": anywhere // (50 * MS) * 50 * MS + 20 * MS,
            "queues": (anywhere[:3, None] + np.arange(30) * 10 * US).ravel(),
            "few": anywhere[:4],
        }[kind]
        events = events_file(tmp_path / "events.csv", starts, starts + 2050 * US)
        for smis in run, tmp_path / "journal":
            assert sa.explain(events, smis=smis, over="1ms").offset is None


def test_a_run_that_an_earlier_release_stored():
    summary = sa.explanation(sa.load(Path(__file__).parents[1] / "formats/2/explain")).summary()
    assert [summary[key] for key in ("events", "by_smi", "not_smi", "unsure")] == [17, 4, 2, 1]
    assert (summary["max_without_smis_high_us"], summary["source"]) == (
        3000,
        "emulated, real clock",
    )
