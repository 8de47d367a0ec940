# SPDX-License-Identifier: MIT
"""What every command shares when it starts a load."""

import re

import pytest

from smiscope.session.driver import start_script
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
