# SPDX-License-Identifier: MIT
"""/proc/smidriver/detector and gaps, used by hand."""

import pytest

from smiscope_core.model import parse_status
from smiscope_core.model.detection import parse_totals

TWO_CPUS = "vm:cpus=2,clock=real"
pytestmark = pytest.mark.vm(TWO_CPUS)


@pytest.fixture
def by_hand(vm):
    shell = vm(TWO_CPUS).shell
    shell.run("modprobe smidriver")
    yield lambda script: shell.run(f"set -e; cd /proc/smidriver; {script}", timeout_s=120).text
    log = shell.run("modprobe -r smidriver; dmesg").text
    assert not [word for word in ("WARNING:", "BUG:", "detected stall") if word in log]


def test_bad_commands_are_refused_with_the_reason(by_hand):
    reasons = {
        "begin": "command is unknown",
        "stop now": "command is unknown",
        "start window=1s": "use 100us to 100ms",
        "start cpus=7": "some of 0-1",
        "start cpus=": "some of 0-1",
        "start windo=1ms": "is unknown",
    }
    tries = (f"echo {words} > detector || grep ^error detector" for words in reasons)
    answers = by_hand("; ".join(tries)).splitlines()
    assert [part in line for part, line in zip(reasons.values(), answers, strict=True)] == [
        True
    ] * 6


def test_root_only_one_run_and_one_reader(by_hand):
    answers = by_hand(
        "stat -c %a detector gaps; echo start > detector;"
        "echo start > detector || grep ^error detector; exec 3< gaps; cat gaps 2>&1 || true"
    ).splitlines()
    assert answers[:2] == ["600", "400"]
    assert "write stop first" in answers[2]
    assert "busy" in answers[3]


def test_the_stream_ends_at_the_timeout_however_it_is_read(by_hand):
    lines = by_hand(
        "echo start timeout=300ms threshold=1s > detector;"
        'while read -r line; do echo "$line"; done < gaps'
    ).splitlines()
    totals = parse_totals(lines[-1])
    assert lines[0] == "cpu start_ns length_ns label smis nmis timed_by"
    assert totals["state"] == "stopped"
    assert 290e6 < int(totals["elapsed_ns"]) < 2e9


@pytest.mark.full
def test_a_full_queue_counts_what_it_drops(by_hand):
    # With a reader that is never woken early, nothing empties the queue.
    text = by_hand(
        "echo start cpus=0 timeout=100s threshold=2us > detector;"
        "echo start generator=stall period=100us duration=5us > control;"
        "until grep -q '^dropped: [1-9]' detector; do sleep 1; done;"
        "echo stop > control; echo stop > detector; cat detector;"
        "echo lines: $(grep -c '^0 ' gaps)"
    )
    status = parse_status(text)
    assert int(status["lines"]) == int(status["gaps"]) - int(status["dropped"]) == 131_072


def test_the_watched_cpu_can_go_offline(by_hand):
    online = "/sys/devices/system/cpu/cpu1/online"
    text = by_hand(
        f"echo start cpus=1 > detector; echo 0 > {online}; echo 1 > {online};"
        "grep ^state detector; echo start cpus=all > detector;"
        f"echo 0 > {online}; grep ^state detector; echo 1 > {online}"
    )
    assert text.split() == ["state:", "stopped", "state:", "running"]


def test_a_watcher_kept_from_its_cpu_still_counts_and_ends(by_hand):
    text = by_hand(
        "timeout 20 chrt -f 50 taskset -c 1 sh -c 'while :; do :; done' > /dev/null & sleep 0.5;"
        "echo start cpus=1 timeout=500ms > detector; echo once generator=blackbox > control;"
        "tail -n 1 gaps; kill $!"
    )
    totals = parse_totals(text)
    assert (totals["state"], totals["smi_count"]) == ("stopped", "1")
    assert int(totals["watched_ns"]) < int(totals["elapsed_ns"]) / 2


def test_unloading_ends_a_run_and_its_reader(by_hand):
    text = by_hand(
        "echo start cpus=all threshold=1s > detector; exec 3< gaps; cd /;"
        "cat <&3 > /dev/null 2>&1 & exec 3<&-; sleep 0.5; rmmod smidriver; wait;"
        "grep -l smidetect /proc/[0-9]*/comm || echo gone"
    )
    assert text == "gone\n"
