# SPDX-License-Identifier: MIT
"""The agent's record of a cyclictest, against a stand-in's own list and the real tool's."""

import re
from collections import Counter

import pytest

from cyclictest_stand_in import build_stand_in, record
from smiscope import agent
from smiscope_core.model import US, SmiscopeError
from smiscope_core.model.metrics import MAX_LATE_EVENTS, MIN_LATE_EVENTS
from smiscope_core.raw_files import RawFiles
from smiscope_workloads.base import Output
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.parsers.cyclictest_record import TOTALS, WORST, late_events, read_totals
from support.wakeups import record_files


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("programs"))


def recorded(programs, folder, seconds, *tool_options, deadline="50us"):
    """Returns the reading, and the time and latency in ns of each wake-up that was made late."""
    (folder / "truth.txt").touch()
    process = record(programs, folder, f"{seconds}s", *tool_options, deadline=deadline)
    assert (process.communicate()[1], process.returncode) == (b"begin\nend\n", 0)
    raw = RawFiles(folder)
    (totals,) = read_totals(raw.text(TOTALS))
    made = [tuple(map(int, line.split())) for line in raw.lines("truth.txt").splitlines()]
    made = made[: totals.wakeups // tool_options[0]]
    workload = Cyclictest(name="cyclictest", seconds=seconds, interval="100us", deadline=deadline)
    return workload.parse(Output("", "", seconds, raw.text)), [(ns, us * US) for ns, us in made]


def values(reading):
    return {metric.name: metric.value for metric in reading.metrics}


def test_every_late_wakeup_has_its_time_though_wakeups_are_skipped(programs, tmp_path):
    reading, made = recorded(programs, tmp_path, 20, 100, 20_000_000, 0)
    events = reading.late_events
    assert len(made) > 900
    assert list(zip(events.due_ns, events.latency_ns, strict=True)) == made
    assert (events.unlisted, events.unlisted_max_ns, reading.notices) == (0, 5 * US, ())
    assert values(reading)["latency_max"] * US == max(ns for _, ns in made)
    misses = sum(len(range(ns // US, 50, -100)) for _, ns in made)
    assert misses <= values(reading)["deadline_misses"] <= 1.004 * misses


def test_past_the_cap_the_worst_are_kept_and_the_rest_are_counted(programs, tmp_path):
    reading, made = recorded(programs, tmp_path, 60, 2, 300_000, 0)
    events, latencies_ns = reading.late_events, sorted(ns for _, ns in made)
    assert sorted(events.latency_ns) == latencies_ns[-MAX_LATE_EVENTS:]
    assert set(zip(events.due_ns, events.latency_ns, strict=True)) < set(made)
    assert events.unlisted == len(made) - MAX_LATE_EVENTS > 50_000
    assert events.unlisted_max_ns == latencies_ns[-MAX_LATE_EVENTS - 1]


def test_the_worst_few_are_listed_when_none_is_late(programs, tmp_path):
    reading, made = recorded(programs, tmp_path, 10, 50, 500_000, 0, deadline="1ms")
    assert sorted(reading.late_events.latency_ns) == sorted(ns for _, ns in made)[-MIN_LATE_EVENTS:]
    assert (reading.late_events.unlisted, values(reading)["deadline_misses"]) == (0, 0)


@pytest.mark.parametrize(("stall_s", "is_lost"), [(1, False), (2, True)])
def test_output_that_falls_behind_the_tools_ring_blocks_a_pass(
    programs, tmp_path, stall_s, is_lost
):
    """The ring holds 1.64 s at this interval."""
    reading, made = recorded(programs, tmp_path, 10, 100, 30_000, stall_s)
    events = reading.late_events
    assert any(notice.blocks_pass for notice in reading.notices) == is_lost
    assert len(events.due_ns) + events.unlisted >= len(made)
    assert (events.unlisted > 0.95 * len(made)) == is_lost


def test_a_tool_that_ends_early_is_an_error(tmp_path):
    process = record((agent.FOLDER / "agent.bin", "true"), tmp_path, "10s")
    assert b"ended before its time" in process.communicate()[1]
    assert process.returncode == 1


def test_a_list_that_is_ahead_of_its_totals_counts_only_as_far_as_they_go():
    files = record_files(2, [(1, 300)])
    events = late_events(read_totals(files[TOTALS]), files[WORST] + "0 2500000000 900\n", 100 * US)
    assert (events.latency_ns, events.unlisted) == ([300 * US], 0)


@pytest.mark.parametrize("damage", [lambda t: t[:40], lambda t: t[:-7], lambda t: t[6:]])
def test_damaged_totals_are_refused(damage):
    with pytest.raises(SmiscopeError, match=TOTALS):
        read_totals(damage(record_files(2, [(1, 300)])[TOTALS]))


@pytest.mark.vm
@pytest.mark.full
def test_the_times_are_those_that_cyclictest_itself_gives(vm):
    """Its own list of spikes has the time of each wake-up, which the agent works out otherwise."""
    shell = vm().shell
    printed = shell.run(
        f"""{agent.prelude()}
        unpack_agent; mkdir /tmp/wakeups; cd /tmp/wakeups; modprobe smidriver || exit
        echo start generator=stall period=70ms duration=2ms timeout=20s > /proc/smidriver/control
        "$agent" wakeups --cpus 0 --cycle 311us --duration 3s --deadline 500us -- \\
            cyclictest --mlockall --priority=95 --spike=501000 --spike-nodes=1000
        echo stop > /proc/smidriver/control""",
        private=True,
    ).text
    totals, worst = (shell.run(f"cat /tmp/wakeups/{name}").text for name in (TOTALS, WORST))
    shell.run("rm -r /tmp/wakeups")
    events = late_events(read_totals(totals), worst, 500 * US)
    own = Counter(
        {int(us): int(ns) for ns, us in re.findall(r"Spike: *(\d+): TS: *(\d+)", printed)}
    )
    pairs = zip(events.due_ns, events.latency_ns, strict=True)
    ours = {(due_ns + ns) // US: ns // US for due_ns, ns in pairs if ns > 500 * US}
    assert len(ours) >= max(42, len(own) - 1)
    assert ours == {woke_us: own[woke_us] // US for woke_us in ours}
