# SPDX-License-Identifier: MIT
import math

import pytest

import smiscope_analysis as sa
from smiscope_analysis.readers import dose
from smiscope_core.model import MS, SECOND, US, Periodic, Window
from smiscope_core.raw_files import WINDOW_BEGIN, WINDOW_END
from support.runs import plan_run, window

LOAD = Periodic.from_args("generator=delay period=50ms duration=1ms")
STATUS = "state: stopped\nsmi_count: 0\ntsc_khz: 2000000\nnow_ns: {}\ntsc: {}\n"


@pytest.mark.parametrize(("kernel_ns", "warned"), [(900_000_000, True), (999_000_000, False)])
def test_a_clock_that_lost_time_in_the_window_is_named(kernel_ns, warned):
    window = Window.between(STATUS.format(0, 7), STATUS.format(kernel_ns, 2_000_000_007))
    assert window.tsc_elapsed_ns == 1_000_000_000
    assert [notice.code for notice in dose.check(window, None)] == ["clocks-disagree"] * warned


def warnings(files, **at_begin):
    begin = files[WINDOW_BEGIN] + "".join(f"{key}: {value}\n" for key, value in at_begin.items())
    return [notice.text for notice in dose.check(Window.between(begin, files[WINDOW_END]), LOAD)]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ({}, []),
        ({"stall_declined": 3, "stall_spread_max_ns": 499 * US}, []),
        ({"stall_declined": 4, "stall_spread_max_ns": US}, ["Some CPUs missed stalls"]),
        ({"stall_declined": 3, "stall_spread_max_ns": 501 * US}, ["Reaching every CPU took"]),
    ],
)
def test_stalls_that_did_not_hold_every_cpu_at_once_are_warned_of(status, words):
    files = window(SECOND, 20, 20 * MS, generator="stall", **status)
    found = warnings(files, **({"stall_declined": 3} if status else {}))
    assert [text[:23] for text in found] == words


@pytest.mark.parametrize(
    ("generator", "words"), [("delay", "The driver missed"), ("chipset", "The chipset's timer")]
)
def test_missed_periods_are_explained_for_their_generator(generator, words):
    files = window(SECOND, 20, 20 * MS, generator=generator)
    files[WINDOW_END] += "missed: 2\n"
    [found] = warnings(files)
    assert found.startswith(words)


@pytest.mark.parametrize("source", ["requested", "measured"])
def test_a_requested_length_is_not_shown_as_measured(tmp_path, source):
    def files(trial):
        seen = {
            "stdout.txt": "length_ns smis\n"
            + "125000 1\n" * 20
            + "gaps: 20\nelapsed_ns: 1000000000\n"
        }
        loaded = window(SECOND, 20, 20 * 110 * US, generator="chipset", smm_source=source)
        return seen | (loaded if trial.condition == "timer" else {})

    timer = {"name": "timer", "generator": "chipset", "period": "64ms", "duration": "110us"}
    run = sa.load(plan_run(tmp_path, files, workloads=[{"name": "gaps"}], conditions=[timer]))
    row = sa.tables(run, "validation")["dose"].iloc[0]
    requested = source == "requested"
    assert (row["requested_us"], row["gap_us"]) == (110, 125)
    assert math.isnan(row["driver_us"]) if requested else row["driver_us"] == 110
    assert any(notice.code == "smm-time-estimated" for notice in sa.notices(run)) == requested
    assert len(sa.findings(run, "validation")) == (not requested)
