# SPDX-License-Identifier: MIT
"""What `detect` needs for a pass, and what it says when it lacks that."""

import pytest

from smiscope_core.model import US, Facts, Notice, Result
from smiscope_core.model.detection import CALL_TOTALS, CALLS, COUNTS, GAPS, METHOD
from support.detections import gap, stream, train
from support.truths import injection

TIMER = train(625, 16_000, 40)
BEAT_US = 300.5 * 16_000
WITHOUT_A_BEAT = TIMER[:300] + TIMER[301:]
INJECT = ("--inject", "generator=delay period=100ms duration=5ms")
ONLY_COUNTS = {COUNTS: "elapsed_s smi_count\n0 0\n10 0\n"}


def gaps(*records, **totals):
    return {GAPS: stream(sorted(records, key=lambda record: record[1]), **totals)}


def unseen(before_beat_us, length_us, **keys):
    return gap(BEAT_US - before_beat_us, length_us, "unseen", **keys)


@pytest.mark.parametrize(
    ("records", "status"),
    [
        pytest.param([*WITHOUT_A_BEAT, unseen(900, 3000)], 0, id="on the beat"),
        pytest.param([*TIMER[1:], gap(7000, 3000, "unseen")], 0, id="on the first beat"),
        pytest.param([*TIMER, unseen(-5000, 3000)], 4, id="off the beat"),
        pytest.param([*WITHOUT_A_BEAT, unseen(900, 3000, smis=2)], 4, id="one more than beats"),
        pytest.param([*WITHOUT_A_BEAT, unseen(0, 3000)], 4, id="begins on the beat"),
        pytest.param([*TIMER[:300], *TIMER[302:], unseen(900, 19_000)], 4, id="swallows a beat"),
        pytest.param([*TIMER[::2], gap(23_000, 3000, "unseen")], 4, id="wrong period"),
        pytest.param([*TIMER[295:300], *TIMER[301:304], unseen(900, 3000)], 4, id="few timed"),
        pytest.param(
            [*WITHOUT_A_BEAT, unseen(0, 3000), gap(BEAT_US, 70, "unknown")], 0, id="short own gap"
        ),
        pytest.param(
            [*WITHOUT_A_BEAT, unseen(900, 3000), gap(BEAT_US - 900, 950, "unknown")],
            4,
            id="long own gap",
        ),
        pytest.param([unseen(900, 3000), gap(BEAT_US, 40, cpu=2)], 0, id="another CPU timed it"),
    ],
)
def test_an_untimed_smi_needs_evidence_of_its_length(smiscope, records, status):
    done = smiscope.detect(gaps(*records))
    assert (done.status, bool(done.json["unbounded"])) == (status, bool(status))


def test_a_long_untimed_smi_is_given_its_length_and_a_remedy(smiscope):
    done = smiscope.detect(gaps(*TIMER[:300], unseen(0, 700_000), *TIMER[345:], counter="msr"))
    assert (done.status, done.json["verdict"], done.json["unbounded_max_us"]) == (4, None, 700_000)
    assert done.json["smm_fraction_high"] == pytest.approx(0.07 + 581 * 40e-7)
    assert "may have taken up to 700 ms" in done.json["reason"]
    assert "--cpus" in done.json["reason"]


def test_one_untimed_smi_in_twenty_is_not_excused(smiscope):
    hidden = [gap(25_000 + 1e6 * n, 50_000, "unseen") for n in range(10)]
    assert smiscope.detect(gaps(*train(200, 50_000, 100), *hidden)).status == 4


def test_a_long_call_is_named_even_if_its_smi_may_be_chance(smiscope):
    files = gaps(*train(1000, 10_000, 5), gap(5_001_000, 3000, "unseen"))
    files[CALLS] = "start_ns,length_ns,smis,kind,what,process\n5001500000,1160000,1,efi,Set,sh\n"
    files[CALL_TOTALS] = "kind,what,calls,time_ns\nefi,Set,1,1160000\n"
    done = smiscope.detect(files)
    (cause,) = done.json["causes"]
    assert (done.status, cause["max_us"], cause["possibly_by_chance"]) == (4, 1160, True)
    assert "took 1.16 ms (Set)" in done.json["reason"]


@pytest.mark.parametrize(
    ("files", "options", "facts", "status", "words"),
    [
        (gaps(seconds=1), (), {}, 4, "ended after 1 s of 10 s"),
        (gaps(gap(5, 900), seconds=1), (), {}, 3, "900 us"),
        (gaps() | {"during-status.txt": "127\n"}, ("--during", "x"), {}, 1, "not found"),
        (gaps() | {"during-status.txt": "running\n"}, ("--during", "x"), {}, 0, "no SMI in 10 s"),
        (
            gaps(*train(10, 1e6, 50_000, label="other")),
            (),
            {"platform": "virtual"},
            4,
            "--injector",
        ),
        (
            gaps(smi_count="unknown", counter="none", unwatched_max_ns=400_000 * US),
            (),
            {},
            4,
            "400",
        ),
        (gaps(counter="msr") | injection(101), INJECT, {}, 4, "No injected pause"),
        (
            gaps(*train(100, 1e5, 5000, label="other"), counter="msr") | injection(101),
            INJECT,
            {},
            4,
            "",
        ),
        (ONLY_COUNTS | injection(101), ("--count-only", "--max-rate", 1, *INJECT), {}, 4, "count"),
        (gaps() | injection(0), INJECT, {}, 4, "No injected pause"),
        (ONLY_COUNTS, ("--count-only",), {}, 0, "not measured"),
        (ONLY_COUNTS, ("--count-only", "--max-rate", 0.1), {}, 4, "Measure for 30 s or more"),
        (ONLY_COUNTS | {METHOD: "no_count: none.\n"}, ("--count-only", "--max-rate", 1), {}, 4, ""),
        (ONLY_COUNTS | {METHOD: "no_count: none.\n"}, ("--count-only",), {}, 4, ""),
        (ONLY_COUNTS | {METHOD: "no_lengths: noexec.\n"}, ("--max-rate", 1), {}, 4, "noexec"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_statuses(smiscope, files, options, facts, status, words):
    done = smiscope.detect(files, *options, facts=Facts(**{"platform": "hardware"} | facts))
    assert (done.status, words in done.json["reason"]) == (status, True)


def test_a_counter_that_missed_the_injected_smis_gives_no_count(smiscope):
    done = smiscope.detect(ONLY_COUNTS | injection(101), "--count-only", *INJECT)
    assert (done.json["smi_count"], done.status) == (None, 4)
    assert "cannot be trusted" in done.json["no_count"]


def test_a_run_that_has_only_the_warning_of_a_failed_command_does_not_pass(smiscope):
    result = Result(
        notices=[Notice("during-failed", "The command of --during failed with status 127.")]
    )
    assert smiscope.detect(gaps(), "--during", "x", result=result).json["verdict"] is None
