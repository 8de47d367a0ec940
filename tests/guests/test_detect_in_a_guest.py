# SPDX-License-Identifier: MIT
"""What `detect` makes of a guest's gaps, alone and with its host's account."""

import pytest

from smiscope_analysis import load, write_report
from smiscope_analysis.report.sections.detect import answers
from smiscope_core.model import MS, SECOND, US, Trial
from smiscope_core.store import Store
from support.detections import detect_run, gap, stream
from support.hosts import AHEAD_NS, GUEST, host_files, monotonic
from support.runs import write_trial

PAUSES_NS = [(9_100 * MS + n * 250 * MS, 30 * MS) for n in range(48)]
"""40 of them fall in the guest's ten seconds."""
NOISE = [gap(monotonic(10_010 * MS + n * 500 * MS) / US, 400, "unknown") for n in range(20)]


def felt(pauses_ns):
    inside = [p for p in pauses_ns if 10 * SECOND < p[0] < 20 * SECOND]
    return [gap(monotonic(at) / US - 20, length / US + 200, "unknown") for at, length in inside]


def answer(folder, gaps, pauses_ns=PAUSES_NS, steal="0=500", more=None, **host):
    trial = Trial(index=1, target="ssh://guest", workload="detect")
    injectors = {trial.target: "ssh://host"}
    store = Store.create(folder, "detect", "d", {"limit": "150us"}, [trial], injectors=injectors)
    store.record_facts(trial.target, GUEST)
    totals = {"cpus": "0", "started_ns": monotonic(10 * SECOND), "smi_count": "unknown"}
    files = {
        "gaps.txt": stream(sorted(gaps), **totals),
        "method.txt": f"steal_begin: 0=500\nsteal_end: {steal}\n",
        **host_files(pauses_ns, 9 * SECOND, 21 * SECOND, **host),
    }
    write_trial(store.trials()[0], files | (more or {}))
    return answers(load(folder))[0].fields()


def test_gaps_are_split_into_the_hosts_smis_and_the_rest(tmp_path):
    found = answer(tmp_path, felt(PAUSES_NS) + NOISE)
    assert (found["smi_count"], found["smi_gaps"], found["other_gaps"]) == (40, 40, 20)
    assert (found["max_us"], found["other_max_us"], found["verdict"]) == (30_000, 400, "fail")
    assert found["smm_fraction"] == pytest.approx(0.12)
    assert (found["host"]["in_gaps"], found["host"]["gap_max_us"]) == (40, 30_200)
    assert "the host's" in write_report(tmp_path).read_text().replace("&#39;", "'").replace(
        "&#x27;", "'"
    )


@pytest.mark.parametrize(("end", "billed"), [(503, False), (622, True), (575, None), (900, None)])
def test_steal_time(tmp_path, end, billed):
    found = answer(tmp_path, felt(PAUSES_NS), steal=f"0={end}")
    assert (found["steal_ms"], found["host"]["billed_to_steal"]) == (10 * (end - 500), billed)


def test_a_guest_on_another_host_gets_no_verdict(tmp_path):
    found = answer(tmp_path, NOISE)
    assert found["verdict"] is None
    assert any("probably on another host" in text for text in found["warnings"])


def test_a_quiet_host_clears_its_noisy_guest(tmp_path):
    found = answer(tmp_path, NOISE, [])
    assert (found["smi_count"], found["other_gaps"], found["verdict"]) == (0, 20, "pass")


@pytest.mark.parametrize("host", [{"counted": False}, {"own_smis": 24}])
def test_gaps_stay_unknown_if_the_host_may_have_taken_smis_that_it_did_not_time(tmp_path, host):
    found = answer(tmp_path, NOISE, [], **host)
    assert (found["other_gaps"], found["unknown_gaps"], found["verdict"]) == (0, 20, None)
    assert found["smi_count"] == (20 if "own_smis" in host else None)


def test_the_hosts_spinner_adds_the_firmwares_own_and_repeats_none(tmp_path):
    own_ns = [(10_200 * MS + n * SECOND, 2 * MS) for n in range(10)]
    seen = [gap((at + AHEAD_NS) / US - 3, ns / US + 6) for at, ns in sorted(own_ns + PAUSES_NS)]
    spinner = {"injector/gaps.txt": stream(seen, 12, counter="perf")}
    found = answer(tmp_path, felt(own_ns + PAUSES_NS) + NOISE, more=spinner, own_smis=10)
    assert (found["smi_count"], found["host"]["in_gaps"], found["other_gaps"]) == (50, 50, 20)


@pytest.mark.parametrize(
    "files",
    [stream([gap(5e6, 900, "other")]), {"counts.txt": "elapsed_s smi_count\n0 0\n10 0\n"}],
    ids=["gaps", "count"],
)
def test_a_guests_own_0_is_no_count(tmp_path, files):
    found = answers(load(detect_run(tmp_path, files, GUEST)))[0].fields()
    assert (found["smi_count"], found["smm_fraction"], found["verdict"]) == (None, None, None)
    assert "under KVM, whose SMI counter is its own" in found["warnings"][0]
