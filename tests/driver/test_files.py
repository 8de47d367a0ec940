# SPDX-License-Identifier: MIT
"""The module's files under programs that read too much and then seek back."""

import errno

import pytest

from support.driver_vm import EACH_KERNEL, ONE_CPU, drive


@pytest.mark.vm
@pytest.mark.parametrize("target", EACH_KERNEL)
def test_head_reads_every_file_and_leaves_the_rest(vm, target):
    script = """echo start timeout=60s > $D/detector
    control once generator=stall duration=1ms burst=500
    echo stop > $D/detector
    for file in status events rate detector gaps; do
        part $file; { head -n 1; head -n 2; cat; } < $D/$file 2>&1
    done
    part bins; head $D/bins 2>&1; perl -le 'print 0 + sysseek STDIN, 0, 1' < $D/bins
    events whole; part tail; tail -n 2 $D/events
    part bash; bash -c 'while read -r line; do echo "$line"; done' < $D/events"""
    out = drive(vm(target), script)
    assert not any("seek" in text for text in out.parts.values())
    assert [event["seq"] for event in out.events("whole")] == list(range(1, 501))
    assert out["events"] == out["bash"] == out["whole"]
    assert out["tail"].splitlines() == out["whole"].splitlines()[-2:]
    assert list(out.status("status"))[:4] == ["state", "generator", "note", "settings"]
    assert (out["rate"], out["bins"]) == ("0\n", "0\n")
    header, *gaps, totals = out["gaps"].splitlines()
    assert (header.split()[0], totals.split()[0]) == ("cpu", "#")
    assert len(set(gaps)) == len(gaps) == out.status("detector")["gaps"] >= 500


@pytest.mark.vm(ONE_CPU)
def test_status_is_new_after_a_rewind_and_events_refuses_a_seek_that_it_cannot_make(vm):
    script = r"""control once generator=blackbox burst=500
    part times; perl -e 'for (1, 2) {
        sysseek STDIN, 0, 0; sysread STDIN, $text, 4096;
        print $text =~ /^now_ns: (\d+\n)/m }' < $D/status
    part errors; perl -e 'sysread STDIN, $text, 4096 for 1, 2;
        for $place (0, 1e6) { $! = 0; sysseek STDIN, $place, 0; print $! + 0, "\n" }' < $D/events"""
    out = drive(vm(ONE_CPU), script)
    first, second = out.numbers("times")
    assert first < second
    assert out.numbers("errors") == [errno.ESPIPE] * 2


@pytest.mark.vm
@pytest.mark.parametrize("target", EACH_KERNEL)
def test_a_lease_stops_only_its_own_run_and_never_delays_an_unload(vm, target):
    script = """begin() {
        control start generator=stall period=10ms duration=10us timeout=60s
        echo start timeout=60s > $D/detector
    }
    both() { status $1; part $1 detector; cat $D/detector; }
    begin; cat $D/*_lease 2> /dev/null || true
    exec 4> $D/detector_lease 5> $D/load_lease
    sleep 60 &
    exec 4>&- 5>&-; both held
    kill -KILL $!; wait $! || true; both killed

    begin; exec 4> $D/detector_lease 5> $D/load_lease
    echo stop > $D/detector; begin; exec 4>&- 5>&-; both replaced

    exec 4> $D/detector_lease 5> $D/load_lease
    rmmod smidriver; exec 4>&- 5>&-"""
    out = drive(vm(target), script)
    for part, state in (("held", "running"), ("killed", "stopped"), ("replaced", "running")):
        assert out.status(part)["state"] == out.status(f"{part} detector")["state"] == state
    assert out.status("killed")["stopped_by"] == "lease"
