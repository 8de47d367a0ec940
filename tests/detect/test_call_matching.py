# SPDX-License-Identifier: MIT
"""Causes where the counter does not show them: nested calls, late SMIs, and no counter in perf."""

import random

import pytest

from smiscope.detect.causes.pairing import CallPairing, Hit
from smiscope.detect.causes.points import POINTS
from smiscope_analysis import load
from smiscope_analysis.report.sections import detect
from smiscope_core.model import SECOND, US
from smiscope_core.model.detection import CALL_TOTALS, CALLS, GAPS, OTHER_CALLS
from support.detections import detect_run, gap, stream, train

HEADER = "start_ns,length_ns,smis,kind,what,process\n"
PROBES = {point.functions[0]: 2 * place for place, point in enumerate(POINTS)}
WRITE = PROBES["acpi_os_write_port"]


def paired(story):
    """`story` has the time, the counter and the probe of each hit of one thread."""
    pairing = CallPairing()
    hits = (Hit(time_ns, 0, 9, smis, probe, [0xB2], "kworker") for time_ns, smis, probe in story)
    return [(call.what, call.smis) for hit in hits for call in pairing.add(hit)]


@pytest.mark.parametrize("function", ["pcc_cpufreq_target", "pcc_get_freq"])
@pytest.mark.parametrize("after_the_write", [0, 1], ids=["while it polls", "in the write"])
def test_a_driver_keeps_the_smi_of_the_port_write_inside_it(function, after_the_write):
    outer = PROBES[function]
    story = [(0, 0, outer), (1, 0, WRITE), (2, after_the_write, WRITE + 1), (3, 1, outer + 1)]
    later = [(4, 1, WRITE), (5, 2, WRITE + 1)]
    assert paired(story + later) == [("pcc_cpufreq", 1), ("ACPI write to port 0xb2", 1)]


def test_a_drivers_lost_return_does_not_hide_later_calls():
    story = [(0, 0, PROBES["pcc_get_freq"]), (2 * SECOND, 0, WRITE), (2 * SECOND + 1, 1, WRITE + 1)]
    assert paired(story) == [("ACPI write to port 0xb2", 1)]


def found(folder, gaps, calls):
    """Each call is its start and length in microseconds, its SMIs, its kind and its name."""
    rows = {CALLS: HEADER, OTHER_CALLS: HEADER}
    for start_us, length_us, smis, kind, what in calls:
        row = f"{round(start_us * US)},{length_us * US},{smis},{kind},{what},sh\n"
        rows[OTHER_CALLS if smis in (0, "unknown") else CALLS] += row
    totals = "kind,what,calls,time_ns\n"
    for kind, what in {call[3:] for call in calls}:
        own = [call[1] * US for call in calls if call[4] == what]
        totals += f"{kind},{what},{len(own)},{sum(own)}\n"
    files = {GAPS: stream(sorted(gaps)), CALL_TOTALS: totals, **rows}
    return detect.answers(load(detect_run(folder, files)))[0].fields()


def causes(fields):
    return [(c["what"], c["count"], c["max_us"], c["matched_by_time"]) for c in fields["causes"]]


STARTS_US = [1200 + 233_000 * n for n in range(40)]
TIMER = train(625, 16_000, 30)


@pytest.mark.parametrize("smis", [0, "unknown"])
@pytest.mark.parametrize(("delay_us", "is_cause"), [(5, True), (95, True), (300, False)])
def test_an_smi_just_after_a_port_write_is_put_down_to_it(tmp_path, smis, delay_us, is_cause):
    gaps = [gap(start + 2 + delay_us, 80) for start in STARTS_US]
    calls = [(start, 2, smis, "acpi", "poll") for start in STARTS_US]
    assert causes(found(tmp_path, gaps + TIMER, calls)) == [("poll", 40, 80, 40)] * is_cause


def test_an_smi_after_a_call_that_waits_for_its_answer_is_not(tmp_path):
    gaps = [gap(start + 25, 80) for start in STARTS_US]
    calls = [(start, 20, "unknown", "efi", "read") for start in STARTS_US]
    assert causes(found(tmp_path, gaps, calls)) == []


def test_an_smi_that_one_call_counted_is_not_given_to_the_write_before_it(tmp_path):
    gaps = [gap(start + 12, 80) for start in STARTS_US]
    calls = [(start, 2, 0, "acpi", "data") for start in STARTS_US]
    calls += [(start + 10, 90, 1, "acpi", "command") for start in STARTS_US]
    assert causes(found(tmp_path, gaps, calls)) == [("command", 40, 80, 0)]


def test_without_a_counter_a_long_call_keeps_its_smis_past_another_threads_call(tmp_path):
    gaps = [gap(start + after, 60) for start in STARTS_US for after in (100, 400)]
    calls = [(start, 600, "unknown", "efi", "write") for start in STARTS_US]
    calls += [(start + 50, 2, "unknown", "acpi", "light") for start in STARTS_US]
    assert causes(found(tmp_path, gaps + TIMER, calls)) == [("write", 80, 60, 80)]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("smis", [0, "unknown"])
def test_a_timers_smis_are_not_put_down_to_frequent_writes(tmp_path, seed, smis):
    rng = random.Random(seed)
    starts_us = [rng.uniform(0, 10e6) for _ in range(rng.choice([300, 5000, 30_000]))]
    outside = [start for start in starts_us if not 7990 < start % 16_000 < 8230]
    calls = [(start, 2, smis, "acpi", "light") for start in outside]
    assert causes(found(tmp_path, train(625, 16_000, 200), calls)) == []


def test_a_call_matched_by_time_names_an_untimed_smi_but_cannot_pass_it(tmp_path):
    gaps = [gap(start, 9000, "unseen", smis=2) for start in STARTS_US]
    calls = [(start + at, 60, "unknown", "efi", "read") for start in STARTS_US for at in (50, 500)]
    calls += [(start + 900, 3, "unknown", "efi", "clock") for start in STARTS_US]
    fields = found(tmp_path, gaps, calls)
    assert causes(fields) == [("read", 80, 60, 80)]
    assert (fields["unbounded"], fields["verdict"]) == (80, None)


def test_calls_whose_smis_ran_together_in_one_gap_get_one_each(tmp_path):
    gaps = [gap(start, 900, smis=3) for start in STARTS_US]
    calls = [(s + at, 50, "unknown", "efi", "read") for s in STARTS_US for at in (9, 99, 199)]
    assert causes(found(tmp_path, gaps, calls)) == [("read", 120, 50, 120)]


def test_a_call_on_another_cpu_gets_the_smi_that_fell_between_two_windows(tmp_path):
    gaps = [gap(start + 20, 300, "unseen") for start in STARTS_US]
    calls = [(start, 280, "unknown", "efi", "write") for start in STARTS_US]
    assert causes(found(tmp_path, gaps, calls)) == [("write", 40, 280, 40)]


def test_a_call_at_one_end_of_a_longer_gap_gets_its_smi(tmp_path):
    gaps = [gap(start - 20, 1800) for start in STARTS_US]
    calls = [(start, 60, "unknown", "efi", "read") for start in STARTS_US]
    assert causes(found(tmp_path, gaps, calls)) == [("read", 40, 60, 40)]
