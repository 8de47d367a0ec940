# SPDX-License-Identifier: MIT
"""`exec:` into containers that crun runs in the guest, whose SMIs are known."""

import json
import re
import shlex
from contextlib import contextmanager

import pytest

from smiscope.session import open_session
from smiscope.session.driver import CONTROL, read_status
from smiscope.targets.files import send
from support.cli import finish, start
from support.guest_packages import install_packages
from support.servers import calm_down, keep_busy, leftovers

pytestmark = [pytest.mark.vm, pytest.mark.full]

DOCKERS = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID", "SYS_CHROOT"]
REAL_TIME = [*DOCKERS, "SYS_NICE", "IPC_LOCK"]
PRIVILEGED = [*REAL_TIME, "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "SYS_PTRACE", "PERFMON"]
MSR = {"path": "/dev/cpu/0/msr", "type": "c", "major": 202, "minor": 0}
NO_PERF = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [{"names": ["perf_event_open"], "action": "SCMP_ACT_ERRNO"}],
}
HOSTS_TOOLS = [{"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]}]
PREPARE = """set -e
mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
mkdir -p /opt/box/busybox/bin /opt/box/busybox/tmp /opt/box/debian/var/lib /opt/box/debian/run
cd /opt/box
[ -e busybox/bin/sh ] && exit
cp /usr/bin/busybox busybox/bin/
chroot busybox /bin/busybox --install -s /bin
mkdir debian/tmp debian/etc
cp -a /bin /sbin /lib /lib64 debian/
cp -a /etc/alternatives /etc/passwd debian/etc/
"""


@contextmanager
def container(guest, capabilities, *, image="busybox", host_pids=False, **linux):
    """Gives the target. The image `debian` has the guest's /usr."""
    install_packages(guest, "crun")
    guest.shell.run(PREPARE)
    kept = [f"CAP_{name}" for name in capabilities]
    mounts = [("/proc", "proc"), ("/dev", "tmpfs"), ("/sys", "sysfs"), ("/sys/fs/cgroup", "cgroup")]
    kinds = ["mount", "ipc", "uts", "network", "cgroup", *([] if host_pids else ["pid"])]
    config = {
        "ociVersion": "1.0.0",
        "root": {"path": image},
        "process": {
            "args": ["sleep", "9000"],
            "cwd": "/",
            "env": ["PATH=/bin"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), kept),
        },
        "mounts": [{"destination": to, "type": kind, "source": kind} for to, kind in mounts]
        + (HOSTS_TOOLS if image == "debian" else []),
        "linux": {"namespaces": [{"type": kind} for kind in kinds], **linux},
    }
    send(guest.shell, {"config.json": json.dumps(config).encode()}, "/opt/box")
    guest.shell.run("cd /opt/box; crun run -d box < /dev/null > log 2>&1 || { cat log; exit 1; }")
    try:
        # ssh has a shell parse the arguments again, as many bastion tools do.
        yield f"exec:{shlex.join(guest.shell.ssh('-T'))} crun exec box"
    finally:
        guest.shell.run("crun delete --force box")


@pytest.fixture(scope="module")
def _discarded_afterwards(boots):
    yield
    boots.release()


@pytest.fixture
def host(vm, _discarded_afterwards):
    """The guest has the module msr, and no other."""
    guest = vm()
    guest.shell.run("modprobe msr")
    keep_busy(guest)
    yield guest
    calm_down(guest)
    guest.shell.run(f"[ ! -e {CONTROL} ] || rmmod smidriver; rmmod msr")


def take_smis(guest):
    guest.shell.run(
        f"modprobe smidriver; echo start generator=delay period=100ms duration=1ms > {CONTROL}"
    )


def ask(*arguments):
    status, printed = finish(start(*arguments, "--json"))
    opening = re.search(r"^{$", printed, re.MULTILINE).start()
    return status, json.JSONDecoder().raw_decode(printed[opening:])[0]


def detect(target, folder, *options):
    return ask("detect", "--target", target, "--duration=1s", "--yes", "--out", folder, *options)


def test_a_plain_busybox_container_says_what_it_lacks_and_does_not_pass(host, tmp_path):
    take_smis(host)
    masked = ["/proc/timer_list", "/sys/firmware"]
    limits = {"cpu": {"quota": 30_000, "period": 100_000}}
    with container(host, DOCKERS, seccomp=NO_PERF, resources=limits, maskedPaths=masked) as target:
        _, doctor = ask("doctor", "--target", target)
        status, found = detect(target, tmp_path / "run")
    checks = {check["name"]: check for check in doctor["checks"]}
    assert re.search("PERFMON.*seccomp.*/dev/cpu", checks["SMI count"]["fix"])
    assert checks["CPU time"]["detail"] == "a quota of 0.3 CPUs"
    assert checks["/proc/timer_list"]["works"] is False
    assert "hostPID" in checks["smidriver"]["fix"]
    assert (status, found["smi_count"]) == (4, None)
    wanted = {"container-hides-counter", "container-hides-tasks", "cpu-quota"}
    assert wanted <= set(found["warning_codes"])


def test_the_msr_device_grants_the_count_but_no_use_of_the_module(host, tmp_path):
    take_smis(host)
    allowed = {"devices": [{"allow": True, "access": "rwm"}]}
    with container(host, PRIVILEGED, devices=[MSR], resources=allowed) as target:
        status, found = detect(target, tmp_path / "run")
    assert (status, found["method"]) == (3, "spinner")
    assert found["smi_count"] in (9, 10, 11)
    assert found["max_us"] == pytest.approx(1000, rel=0.1)
    assert "container-hides-counter" not in found["warning_codes"]


def test_a_container_that_hides_the_hosts_tasks_takes_no_load(host, tmp_path):
    asked = ("--duration=1s", "--limit=100us", "--no-stress", "--out")
    with container(host, PRIVILEGED, image="debian") as target:
        load = ("--inject", "generator=delay period=100ms duration=1ms")
        status, printed = finish(
            start("qualify", "--target", target, *load, *asked, tmp_path / "a")
        )
        assert status == 1
        assert "cannot take smidriver" in " ".join(printed.split())
        assert read_status(host.shell) == {}
        take_smis(host)
        status, found = ask("qualify", "--target", target, *asked, tmp_path / "b")
    assert status == 3
    assert "container-hides-tasks" in found["warning_codes"]


def test_a_privileged_container_shares_the_hosts_lock_and_nsenter_leaves_it(host, tmp_path):
    with container(host, PRIVILEGED, image="debian", host_pids=True) as target:
        with open_session(host, print):
            status, printed = finish(start("detect", "--target", target, "--out", tmp_path / "a"))
        assert status == 1
        assert "Another smiscope holds" in printed
        load = ("--inject", "generator=delay period=100ms duration=1ms")
        status, found = detect(f"{target} nsenter -t 1 -m", tmp_path / "b", *load)
    assert (status, found["method"]) == (3, "module")
    assert not any(code.startswith("container") for code in found["warning_codes"])
    assert leftovers(host) == ""


@pytest.mark.vm("vm:cpus=2,clock=real")
def test_cpus_outside_the_cpuset_are_named_and_not_qualified(vm, tmp_path):
    guest = vm("vm:cpus=2,clock=real")
    with container(guest, REAL_TIME, image="debian", resources={"cpu": {"cpus": "1"}}) as target:
        _, found = detect(target, tmp_path / "a")
        assert "cpuset-hides-cpus" in found["warning_codes"]
        qualify = ("qualify", "--target", target, "--duration=1s", "--limit=1s", "--out")
        status, printed = finish(start(*qualify, tmp_path / "b"))
        assert status == 1
        assert "is outside the cpuset" in " ".join(printed.split())
        # The limit is kept, but not under the load that was asked for.
        status, found = ask(*qualify, tmp_path / "c", "--cpus=1", "--stress=--cpu 1")
    assert status == 4
    assert "stress-incomplete" in found["warning_codes"]
