# SPDX-License-Identifier: MIT
"""A host's load must end with the guest that it was raised for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from smiscope.session.driver import STATUS, read_status
from smiscope_core.model import MachineLost, parse_status
from support.cli import wait_for
from support.servers import keep_busy, leftovers

KVM = "vm:guest=kvm"
# Pauses this short need no check that the guest runs on its host, which saves a trial.
PLAN = """blocks = 1
workloads = [{ name = "idle", seconds = 3600 }]
conditions = [{ name = "load", generator = "delay", period = "100ms", duration = "1ms" }]
"""


@pytest.mark.vm(KVM)
def test_the_hosts_load_stops_when_its_guest_is_killed(boots, vm, run_plan):
    guest = vm(KVM)
    host = guest.host
    # A module that its owner loaded stays, so unloading cannot hide a load that was left running.
    host.shell.run("modprobe smidriver")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_plan, PLAN, guest, only="load")
        try:
            wait_for(lambda: running.done() or read_status(host.shell)["state"] == "running")
            assert not running.done(), running.exception()
            keep_busy(host)
            killed = host.shell.run(f"kill -KILL $(cat /run/guest.pid); cat {STATUS}")
            assert isinstance(running.exception(timeout=120), MachineLost)
            wait_for(lambda: leftovers(host) == "/proc/smidriver\n", within_s=60)
            before, after = parse_status(killed.text), read_status(host.shell)
        finally:
            boots.release()
    assert (after["state"], after["stopped_by"]) == ("stopped", "stop")
    assert int(after["fired"]) - int(before["fired"]) < 300  # That is 30 s of the load.
