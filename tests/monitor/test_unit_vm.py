# SPDX-License-Identifier: MIT
"""The monitor as a service, installed by the manual's commands in a guest that runs systemd.

The manual's `pip install` takes an emulated CPU a minute or two, so a quicker copy of smiscope
stands in for it unless SMISCOPE_TEST_PIP is set. That variable also adds a reboot.
"""

import os
import re

import pytest

from smiscope.targets import connect, parse_targets
from smiscope.targets.files import send
from support.cli import wait_for
from support.guest_python import PYTHON, install, offer_wheels
from support.manual import Administrator, blocks, install_packages
from support.rebooting import rebooted

pytestmark = [pytest.mark.full, pytest.mark.vm("own")]

HARDEN = "for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec none $folder; done"
# Up to version 256, DynamicUser took its /tmp from the host's, as PrivateTmp still does.
OLD_SYSTEMD = {"smiscope-monitor.service.d/old.conf": b"[Service]\nPrivateTmp=yes\n"}
SCRAPE = (
    r"""bash -c 'exec 3<> /dev/tcp/127.0.0.1/9946; printf "GET / HTTP/1.0\r\n\r\n" >&3; cat <&3'"""
)
SMIS = 25
RAISE_SMI = "cat /sys/firmware/efi/efivars/BootOrder-* > /dev/null"
RAISE_SMIS = f"""rdmsr -d 0x34
for _ in $(seq {SMIS}); do {RAISE_SMI}; done
rdmsr -d 0x34"""


def booted(cpu):
    (target,) = parse_targets([f"vm:clock=real,init=systemd,cpu={cpu},limit=20min"])
    return connect(target, print)


def install_service(guest, wheel, by_pip=False):
    """Follows the manual on a host whose temporary folders are noexec, and returns who did."""
    commands, _ = blocks("monitor.md", "As a service")
    if by_pip:
        install_packages(guest, "python3-venv")
        offer_wheels(guest)
    else:
        install(guest, wheel)
        command = f'#!/bin/sh\nexec {PYTHON} -m smiscope "$@"'
        send(guest.shell, {"smiscope": command.encode()}, "/usr/local/bin")
        guest.shell.run("smiscope monitor --example systemd")  # Only root can save the bytecode.
        commands = commands[commands.index("smiscope monitor") :]
    send(guest.shell, OLD_SYSTEMD, "/etc/systemd/system")
    guest.shell.run(HARDEN)
    admin = Administrator(guest, *([".", ":!tests"] if by_pip else ["README.md"]))
    admin.types(commands)
    return admin


def wait_for_log(guest, text):
    """Raises SMIs meanwhile, as perf's counter is not trusted until it has moved."""

    def logged():
        log = guest.shell.run(f"{RAISE_SMI}; sleep 1; journalctl -b -u smiscope-monitor").text
        assert "Trying again" not in log
        assert "Scheduled restart" not in log
        return text in log

    wait_for(logged, within_s=240)


def check_service(guest):
    """The scraped count rises by as much as the register does."""
    run = guest.shell.run

    def scraped(metric):
        found = re.search(rf"^smiscope_{metric}\S+ (\S+)", run(SCRAPE, check=False).text, re.M)
        return found and float(found[1])

    wait_for_log(guest, "Sampling on CPU")
    assert scraped("journal_up") == 1
    # The SMIs that were raised so far are in the next reading.
    last = scraped("last_reading_timestamp_seconds")
    wait_for(lambda: scraped("last_reading_timestamp_seconds") != last, within_s=60)
    begun = scraped("smi_total")
    before, after = map(int, run(RAISE_SMIS).text.split())
    assert after - before >= SMIS
    wait_for(lambda: scraped("smi_total") >= begun + after - before, within_s=60)
    assert scraped("smi_total") == begun + after - before
    assert run("find /var/lib/private/smiscope-monitor/local -name '*.smis' -size +0").text
    main = "$(systemctl show --value --property MainPID smiscope-monitor)"
    assert int(run(f"ps -o uid= -p {main}").text) != 0
    assert run("systemctl show --value --property NRestarts smiscope-monitor").text == "0\n"
    assert run("cat /proc/1/comm").text == "systemd\n"


def test_the_service_counts_by_perf(wheel):
    by_pip = "SMISCOPE_TEST_PIP" in os.environ
    with booted("Nehalem") as guest:
        install_service(guest, wheel, by_pip)
        wait_for_log(guest, "Counting by perf")
        check_service(guest)
        assert guest.shell.run("systemctl is-enabled smiscope-monitor").text == "enabled\n"
        if by_pip:
            with rebooted(guest) as again:
                wait_for_log(again, "Counting by perf")


def test_the_drop_in_counts_by_the_msr_device(wheel):
    """Before Linux 7.1, perf has no SMI event for Sierra Forest."""
    _, drop_in = blocks("monitor.md", "As a service")
    with booted("SierraForest") as guest:
        guest.shell.run("rmmod msr; test ! -e /sys/bus/event_source/devices/msr/events/smi")
        admin = install_service(guest, wheel)
        wait_for_log(guest, "No count")
        admin.types(drop_in)
        wait_for_log(guest, "Counting by the msr device")
        check_service(guest)
        refused = guest.shell.run("runuser -u nobody -- head -c 8 /dev/cpu/0/msr", check=False)
        assert "Operation not permitted" in refused.stderr
