# SPDX-License-Identifier: MIT
"""The example unit under a real systemd, in a guest whose temporary folders are noexec."""

import re

import pytest

from smiscope.targets import connect, parse_targets
from smiscope.targets.files import send
from support.cli import wait_for
from support.guest_python import PYTHON, install

UNITS = "/etc/units"
DROP_INS = f"{UNITS}/smiscope-monitor.service.d"
FILES = {
    "sysinit.target": b"[Unit]\nDefaultDependencies=no\n",
    "basic.target": b"[Unit]\nDefaultDependencies=no\n",
    # Up to version 256, DynamicUser took its /tmp from the host's, as PrivateTmp still does.
    "smiscope-monitor.service.d/old.conf": b"[Service]\nPrivateTmp=yes\nStandardOutput=append:/log",
}
# systemd is process 1 of its own namespace, and knows no other units.
START = f"""for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec none $folder; done
container=test SYSTEMD_UNIT_PATH={UNITS} setsid unshare --pid --fork --mount-proc --cgroup \
    /usr/lib/systemd/systemd --unit=smiscope-monitor.service --log-target=kmsg \
    < /dev/null > /dev/null 2>&1 &"""
SYSTEMCTL = "nsenter --pid --mount --target $(pgrep -x systemd) systemctl"
SCRAPE = (
    r"""bash -c 'exec 3<> /dev/tcp/127.0.0.1/9946; printf "GET / HTTP/1.0\r\n\r\n" >&3; cat <&3'"""
)


@pytest.mark.full
@pytest.mark.vm("own")
@pytest.mark.parametrize("cpu", ["Nehalem", "SierraForest"])
def test_the_unit_counts_on_a_hardened_host(wheel, cpu):
    """Before Linux 7.1, perf has no SMI event for Sierra Forest."""
    (target,) = parse_targets([f"vm:clock=real,cpu={cpu},limit=20min"])
    with connect(target, print) as guest:
        run = guest.shell.run

        def log_says(text):
            log = run("cat /log", check=False).text
            assert "Trying again" not in log
            return text in log

        def smis():
            found = re.search(r"smiscope_smi_total\S+ (\S+)", run(SCRAPE, check=False).text)
            return float(found[1]) if found else 0

        install(guest, wheel)
        send(guest.shell, FILES, UNITS)
        run("modprobe smidriver && echo 10 > /proc/smidriver/rate")
        example = f"{PYTHON} -m smiscope monitor --example"
        run(f"{example} systemd > {UNITS}/smiscope-monitor.service")
        run(START)
        if cpu == "Nehalem":
            wait_for(lambda: log_says("Counting by perf"), within_s=240)
        else:
            wait_for(lambda: log_says("No count"), within_s=240)
            run(f"{example} systemd-msr > {DROP_INS}/msr.conf")
            run(f"{SYSTEMCTL} daemon-reload && {SYSTEMCTL} restart smiscope-monitor")
            wait_for(lambda: log_says("Counting by the msr device"), within_s=240)
            refused = run("runuser -u nobody -- head -c 8 /dev/cpu/0/msr", check=False)
            assert "Operation not permitted" in refused.stderr
        wait_for(lambda: smis() > 20, within_s=60)
        wait_for(lambda: 'smiscope_journal_up{target="local"} 1' in run(SCRAPE).text, within_s=60)
        assert run("find /var/lib/private/smiscope-monitor/local -name '*.smis' -size +0").text
        assert run("ps -o uid= -p $(pgrep -of 'smiscope [m]onitor')").text.strip() != "0"
