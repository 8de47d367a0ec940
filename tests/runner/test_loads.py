# SPDX-License-Identifier: MIT
"""What every command shares when it starts a load."""

import re

import pytest

from smiscope.run.loads import Injector
from smiscope.run.script import TRIAL_FOLDER, Steps
from smiscope.run.trial import _peer_trial
from smiscope.session import Permits, authorise, open_session
from smiscope.session.driver import read_status, start_script
from smiscope_core.model import SECOND, Periodic, parse_time
from smiscope_core.store import Store


@pytest.mark.parametrize("max_s", [0.1, 60, 86_400, 300 * 86_400])
def test_a_load_outlasts_its_measurement_and_then_stops_by_itself(max_s):
    script = start_script(Periodic.from_args("generator=stall period=1s duration=1ms"), max_s)
    timeout_s = parse_time(re.search(r"timeout=(\w+)", script)[1]) / SECOND
    assert max(max_s + 60, 1.05 * max_s) <= timeout_s <= 1.1 * max_s + 61


@pytest.mark.vm
@pytest.mark.parametrize("before", ["modprobe -r msr", "modprobe msr"])
def test_the_workload_gaps_has_msr_and_leaves_it_as_it_was(vm, run_plan, before):
    shell, is_loaded = vm().shell, "ls /sys/module | grep -cx msr"
    was = shell.run(f"{before}; {is_loaded}", check=False).text
    try:
        run = run_plan('blocks = 1\nworkloads = [{ name = "gaps", seconds = 1 }]', vm())
        assert "counter: msr" in Store.open(run).trials()[0].raw.text("stdout.txt")
        assert shell.run(is_loaded, check=False).text == was
    finally:
        shell.run("modprobe msr")


@pytest.mark.vm
def test_a_peer_is_loaded_for_as_long_as_the_targets_trial(vm):
    load = Periodic.from_args("generator=stall period=100ms duration=1ms")
    with open_session(vm(), print) as peer:
        authorise(peer, {"load": load}, Permits(lambda *_: None))
        steps = Steps(None, 86_400, start_load=Injector(peer).prepare(load, 86_400))
        with _peer_trial(peer, steps):
            assert read_status(peer.shell)["state"] == "running"
        assert read_status(peer.shell)["stopped_by"] == "stop"
        assert (
            "stage: workload\nstatus: 0" in peer.shell.run(f"cat {TRIAL_FOLDER}/outcome.txt").text
        )
