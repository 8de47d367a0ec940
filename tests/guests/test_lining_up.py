# SPDX-License-Identifier: MIT
"""A host's pauses on its guest's clock, where the truth is known."""

import io
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smiscope_analysis import findings, load, trials
from smiscope_analysis.readers.clocks import Clocks
from smiscope_analysis.readers.pause_alignment import align_pauses
from smiscope_core.model import MS, SECOND, US
from support.hosts import AHEAD_NS, GUEST, clocks, guest_window, host_files
from support.runs import LONG, plan_run

SEEDS = st.integers(0, 10**6)


def lined_up(*arguments):
    return Clocks.of(pd.read_csv(io.StringIO(clocks(*arguments)), sep=" "))


@settings(max_examples=30)
@given(SEEDS, st.integers(US, 50 * MS), st.integers(US, 50 * MS))
def test_the_stated_error_holds_however_uneven_the_links(seed, there_ns, back_ns):
    found = lined_up(SECOND, 20 * SECOND, seed, (there_ns, back_ns))
    truth_ns = np.linspace(SECOND, 20 * SECOND, 5)
    assert np.abs(found.on_guest(truth_ns + AHEAD_NS) - truth_ns).max() <= found.error_ns
    assert found.error_ns < 1.5 * (there_ns + back_ns)


@settings(max_examples=30)
@given(SEEDS, st.sampled_from([100 * US, 5 * MS, 30 * MS]))
def test_gaps_narrow_the_error_and_it_still_holds(seed, length_ns):
    rng = random.Random(seed)
    truth_ns = np.array([2 * SECOND + n * 250 * MS + rng.randrange(50 * MS) for n in range(100)])
    own = [(t - rng.randrange(30 * US), t + length_ns + rng.randrange(60 * US)) for t in truth_ns]
    noise = [(t - 3 * MS + rng.randrange(2 * MS), 0) for t in truth_ns]
    gaps = sorted(own + [(start, start + 150 * US) for start, _ in noise])
    found = lined_up(SECOND, 30 * SECOND, seed)
    lengths_ns = np.full(100, float(length_ns))
    placed = align_pauses(
        found, truth_ns + float(AHEAD_NS), lengths_ns, tuple(np.array(gaps, float).T)
    )
    assert (np.abs(placed.start_ns - truth_ns) <= placed.error_ns).all()
    assert placed.error_ns.max() < 100 * US < MS < found.error_ns


def test_another_machines_gaps_narrow_nothing():
    rng, found = np.random.default_rng(1), lined_up(SECOND, 30 * SECOND)
    pauses_ns, starts_ns = (np.sort(rng.uniform(2e9, 29e9, n)) for n in (100, 300))
    placed = align_pauses(
        found, pauses_ns + AHEAD_NS, np.full(100, 1e5), (starts_ns, starts_ns + 2e5)
    )
    assert (placed.error_ns == found.error_ns).all()


def guest_run(folder, pauses_ns, **host):
    def files(trial):
        own = pauses_ns if trial.condition != "baseline" else []
        hosts = host_files(own, 9 * SECOND, 15 * SECOND, **host)
        return guest_window(10 * SECOND, 12 * SECOND) | hosts

    keys = {"conditions": [LONG], "blocks": 1, "facts": GUEST, "injectors": {"vm": "ssh://host"}}
    return plan_run(folder, files, **keys)


def doses(folder):
    return trials(load(folder)).groupby("condition").first()


def test_the_dose_is_the_hosts_over_the_guests_window(tmp_path):
    # Before it, half in it, in it, and three after it.
    starts_ms = (9_200, 9_950, 11_000, 12_500, 13_000, 14_000)
    folder = guest_run(tmp_path, [(start * MS, 100 * MS) for start in starts_ms])
    long, baseline = (doses(folder).loc[name] for name in ("long", "baseline"))
    assert long.smm_fraction == pytest.approx(0.15 / 2, abs=0.0015)
    assert (long.fired, long.smi_count) == (1, 1)
    assert long.elapsed_s == pytest.approx(2, rel=0.001)
    assert (baseline.smm_fraction, baseline.smi_count) == (0, 0)
    assert "clocks are lined up to within" in " ".join(findings(load(folder), "guests"))


def test_smis_without_a_time_count_by_the_share_of_the_hosts_window(tmp_path):
    assert doses(guest_run(tmp_path, [], own_smis=60)).smi_count["baseline"] == 20


def test_a_host_without_a_counter_gives_no_count_of_0(tmp_path):
    found = doses(guest_run(tmp_path, [(11 * SECOND, 100 * MS)], counted=False))
    assert pd.isna(found.smi_count["baseline"])
    assert found.smm_fraction["long"] == pytest.approx(0.05, abs=0.0001)


def test_a_trial_that_lost_its_clocks_is_left_out(tmp_path):
    folder = guest_run(tmp_path, [(11 * SECOND, 100 * MS)])
    (folder / "trials/0002/injector/clocks.txt").unlink()
    assert doses(folder).error["long"] == "trials/0002/injector/clocks.txt is missing."
