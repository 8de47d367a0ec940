# SPDX-License-Identifier: MIT
"""What `compare` needs for a pass, and what it says of sources and causes."""

import numpy as np
import pytest

import smiscope_analysis as sa
from smiscope_analysis.stats.comparison import bounds
from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import Events, Result
from smiscope_core.model.detection import CALL_TOTALS, CALLS, COUNTS, GAPS
from support.detections import gap, stream, train
from support.logs import cyclictest_histogram, cyclictest_summary, turbostat_interval
from support.runs import LONG, plan_run, twin, window
from support.truths import LOOP, column, delivered, plan

TIMER = train(40, 250_000, 60)


def job(smiscope, *seconds, conditions=(), **at_end):
    def files(trial):
        own = seconds[trial.block - 1]
        return window(round(own * 1e9), **at_end) if own else Result(status="failed", error="Hung.")

    return plan_run(smiscope.folder(), files, conditions=conditions, blocks=len(seconds))


@pytest.mark.parametrize(
    ("seconds", "status", "verdict", "words"),
    [
        ((10.1, 9.9, 10), 0, "pass", "Pass"),
        ((15, 30, 60), 3, "fail", "elapsed"),
        ((14, 20, 70), 3, "fail", "elapsed"),
        ((10, None, None), 4, "incomplete", "2 trials without a result"),
        ((10, 10.4, 11.4), 4, "unsure", "blocks on each side should do"),
        ((10,), 4, "unsure", "three blocks or more"),
    ],
)
def test_trials(smiscope, seconds, status, verdict, words):
    done = smiscope.compare(job(smiscope, 10, 10.2, 9.8), job(smiscope, *seconds), "--json")
    assert (done.status, done.json["verdict"], words in done.json["reason"]) == (
        status,
        verdict,
        True,
    )


def test_the_same_run_and_a_missing_condition_do_not_pass(smiscope):
    a = plan_run(smiscope.folder(), conditions=[LONG])
    assert "the same run" in smiscope.compare(a, a).text
    done = smiscope.compare(a, plan_run(smiscope.folder(), conditions=[]))
    assert (done.status, "no result for the condition long" in done.text) == (4, True)


def test_a_plan_whose_machine_began_to_take_smis_fails(smiscope):
    done = smiscope.compare(job(smiscope, 2, 2, 2), job(smiscope, 2, 2, 2, smi_count=1040))
    assert (done.status, "0 SMIs in A, and 120 SMIs in B" in done.text) == (3, True)


@pytest.mark.parametrize(("size", "runs"), [(1, 20), (12, 3), (12, 0.2)])
def test_like_systems_seldom_fail_on_twenty_counts_of_misses(size, runs):
    rng, failed = np.random.default_rng(size), 0
    for _ in range(300):
        counts = rng.poisson(3 * runs, (20, 2)).tolist()
        among = max(sum(bool(b) for _, b in counts), 1)
        sides = ([Events(n * size, 9000, n * size**2, size) for n in cell] for cell in counts)
        failed += any(bounds.from_counts(a, b, among).low > 0 for a, b in sides)
    assert failed < 0.05 * 300


def test_a_run_of_misses_is_one_event(smiscope):
    def side(misses):
        def files(trial, load):
            return column([1001] * misses * (trial.block == 1) + [900] * 1000) | delivered(load)

        return smiscope.run(plan(LOOP + 'deadline = "1ms"', load=""), files).run

    done = smiscope.compare(side(0), side(12), "--metric", "deadline_misses", "--json")
    assert (done.status, done.json["a"]["verdict"], done.json["b"]["verdict"]) == (
        4,
        "pass",
        "fail",
    )


@pytest.mark.parametrize("share", [0.5, 0.99])
def test_the_bound_from_samples_holds(share):
    rng, held = np.random.default_rng(3), 0
    for _ in range(400):
        a, b = (Distribution.from_samples(rng.lognormal(0, 0.3, 600) * n) for n in (1, 1.2))
        held += bounds.from_samples(a, b, share, 1).high >= 0.2
    assert held >= 0.95 * 400


def turbostat(*smis):
    return "".join(turbostat_interval((n, n), time=1000 + 10 * at) for at, n in enumerate(smis))


def histogram(slower=0):
    return cyclictest_histogram({50 + slower: 9000, 60 + slower: 970, 70 + slower: 30})


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        (turbostat(0, 0, 0), turbostat(0, 121, 0), 3),
        (turbostat(0, 0, 0), turbostat(0, 9, 0), 3),
        (turbostat(0, 0, 0), turbostat(0, 0, 0), 0),
        (turbostat(*[10] * 12), turbostat(*[10] * 24), 0),
        (turbostat(3, 0, 1), turbostat(1, 2, 1), 4),
        (cyclictest_summary(smis=0), cyclictest_summary(smis=2), 3),
        (cyclictest_summary(cycles=90_000), cyclictest_summary(cycles=90_000, most=41), 0),
        (histogram(), histogram(1), 0),
        (histogram(), histogram(9), 3),
    ],
    ids=range(9),
)
def test_single_logs_are_judged_by_their_own_samples_and_counts(smiscope, a, b, status):
    assert (
        smiscope.compare(*(smiscope.import_log(log, keep=True).run for log in (a, b))).status
        == status
    )


def detected(smiscope, records, *options):
    return smiscope.detect({GAPS: stream(sorted(records, key=lambda g: g[1]))}, *options).run


def test_a_server_that_still_fails_is_not_called_a_pass(with_pages):
    rare = [gap(2_000_000, 1200), gap(7_300_000, 1200)]
    a, b = (detected(with_pages, records, "--limit", "20us") for records in (TIMER + rare, TIMER))
    done = with_pages.compare(a, b)
    page = next(b.glob("report/against-*/index.html")).read_text()
    for words in (
        "The irregular source is gone: 2 SMIs of 1.2 ms in A.",
        "The source every 250 ms remains",
        "But B fails its own limits.",
        "The longest SMI took 60 us, over the limit of 20 us.",
    ):
        assert words in done.text
        assert words in page
    assert (done.status, "Pass" in done.text) == (0, False)


def test_a_minor_source_that_grew_fails_behind_a_longer_one(smiscope):
    def sources(length_us):
        return [*train(625, 16_000, 100), *(gap(3000 + 320_000 * n, length_us) for n in range(31))]

    comparison = sa.compare(detected(smiscope, sources(20)), detected(smiscope, sources(30)), 0.1)
    assert set(comparison.table["verdict"].dropna()) == {"pass"}
    assert comparison.sources[["name", "change", "verdict"]].to_numpy().tolist() == [
        ["every 16 ms", "remains", "pass"],
        ["every 320 ms", "longer", "fail"],
    ]


@pytest.mark.parametrize(("length_us", "status"), [(1250, 0), (2346, 3)])
def test_a_cause_is_judged_by_its_length(smiscope, length_us, status):
    def side(length_us):
        rows = (f"{n}000100000,{length_us + n}000,1,efi,EFI SetVariable,sh\n" for n in range(10))
        files = {
            GAPS: stream([gap(n * 1e6, 9000, "unseen") for n in range(10)]),
            CALLS: f"start_ns,length_ns,smis,kind,what,process\n{''.join(rows)}",
            CALL_TOTALS: f"kind,what,calls,time_ns\nefi,EFI SetVariable,10,{length_us}0000\n",
        }
        return smiscope.detect(files, "--during", "write").run

    done = smiscope.compare(side(1243), side(length_us))
    assert (done.status, "in the cause EFI SetVariable" in done.text) == (status, bool(status))


def test_lengths_that_b_lacks_or_hides_do_not_pass(smiscope):
    a = detected(smiscope, TIMER)
    counted = smiscope.detect({COUNTS: "elapsed_s smi_count\n0 0\n10 20\n"}).run
    assert smiscope.compare(a, counted, "--json").json["verdict"] == "incomplete"
    hiding = detected(smiscope, [*train(40, 250_000, 30), gap(1_510_000, 1_100_000, "unseen")])
    done = smiscope.compare(a, hiding, "--metric", "smi_length_max")
    assert (done.status, "up to 1.1 s" in done.text) == (4, True)


@pytest.mark.parametrize("name", ["quick", "control", "detect", "rimm-bench"])
def test_a_reference_run_passes_against_its_twin(smiscope, name):
    run = sa.reference(name)
    assert smiscope.compare(run, twin(run, smiscope.folder())).status == 0


def test_a_summary_of_all_cpus_that_began_to_count_smis_does_not_pass(smiscope):
    def side(smis):
        log = "Busy%\tSMI\tPkgWatt\n" + "".join(f"5.00\t{n}\t9.50\n" for n in (0, smis, 0))
        return smiscope.import_log(log, keep=True).run

    assert smiscope.compare(side(0), side(0)).status == 0
    done = smiscope.compare(side(0), side(726))
    assert (done.status, "no result for SMIs" in done.text) == (4, True)


@pytest.mark.parametrize(("seconds", "status"), [(0.2, 4), (10, 0)])
def test_a_short_look_without_an_smi_is_no_cure(smiscope, seconds, status):
    def side(smis, seconds):
        files = {COUNTS: f"elapsed_s smi_count\n0 0\n{seconds} {smis}\n"}
        return smiscope.detect(files, "--count-only", "--duration", f"{seconds}s").run

    assert smiscope.compare(side(10, 10), side(0, seconds)).status == status
