# SPDX-License-Identifier: MIT
"""Debian's real Slurm: on this machine in private namespaces, or in a guest."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from smiscope.targets.files import send
from support.guest_packages import install_packages
from support.servers import add_user

CLUSTER = Path(__file__).with_name("slurm_cluster.sh")


class Cluster:
    """The nodes n1 to n4 are all this machine, whose kernel smiscope must leave alone.

    Their private PID namespace sees to that too.
    """

    def __init__(self, folder, pid):
        self.folder = folder
        self._enter = ["nsenter", f"--target={pid}", "--net", "--pid", "--mount"]
        self._enter += ["--user", "--preserve-credentials"] if os.geteuid() else []
        self._enter += [f"--wd={folder}"]

    def command(self, *words, job=None):
        variables = [f"SLURM_CONF={self.folder}/slurm.conf", f"SLURM_JOB_ID={job or ''}"]
        return [*self._enter, "env", "--default-signal=INT", *variables, *map(str, words)]

    def run(self, *words, job=None):
        command = self.command(*words, job=job)
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    def allocate(self, nodes):
        done = self.run("env", "-uSLURM_JOB_ID", "salloc", "--no-shell", "--no-kill", "-w", nodes)
        assert done.returncode == 0, done.stderr
        return _job_in(done.stderr)


def _job_in(printed):
    return printed.split("Granted job allocation ")[1].split()[0]


@contextmanager
def cluster(folder):
    """It ends with its standard input, and so with this process."""
    private = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # slurmd sets its groups, which takes the subordinate ids that building the VM needs too.
    private += ["--map-auto", "--map-root-user"] if os.geteuid() else []
    script = f"sh {CLUSTER} {folder} 4 && echo up && read -r _"
    command = ["timeout", "900", "unshare", *private, "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        yield Cluster(folder, _child(_child(process.pid)))


def _child(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=True)
    return int(found.stdout)


_IN_GUEST = """set -e
for program in /usr/sbin/slurm*-wlm; do ln -sf "$program" "${program%-wlm}"; done
mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
echo +cpuset +cpu +memory > /sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/system.slice
cd /run/slurm
echo IgnoreSystemd=yes > cgroup.conf
setsid sh slurm_cluster.sh /run/slurm 1 ProctrackType=proctrack/cgroup > start.log 2>&1 ||
    { cat start.log; exit 1; }
"""
_AS_USER = "setpriv --reuid=guest --regid=guest --init-groups env SLURM_CONF=/run/slurm/slurm.conf"
_FORWARD = """#!{python}
import os, shlex, sys
words = shlex.join([os.path.basename(sys.argv[0]), *sys.argv[1:]])
os.execvp("ssh", [*{ssh!r}, "cd /; exec {as_user} " + words])
"""


def as_user(guest, command):
    return guest.shell.run(f"cd /; {_AS_USER} {command} 2>&1").text


@contextmanager
def in_guest(guest, folder, monkeypatch):
    """The guest is the login node and n1, where a user with sudo has a job. Gives its number.

    This machine's srun and squeue run the guest's, by ssh.
    """
    install_packages(guest, "slurmctld slurmd slurm-client munge")
    add_user(guest)
    send(guest.shell, {CLUSTER.name: CLUSTER.read_bytes()}, "/run/slurm")
    forward = _FORWARD.format(python=sys.executable, ssh=guest.shell.ssh("-T"), as_user=_AS_USER)
    for program in ("srun", "squeue"):
        (folder / program).write_text(forward)
        (folder / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    try:
        guest.shell.run(_IN_GUEST)
        granted = as_user(guest, "salloc --no-shell --no-kill --exclusive --nodes=1")
        monkeypatch.setenv("SLURM_JOB_ID", job := _job_in(granted))
        yield job
    finally:
        print(
            guest.shell.run(
                "tail -n 20 /run/slurm/controller.log /run/slurm/n1.log", check=False
            ).text
        )
        guest.shell.run(
            f"{_AS_USER} scancel --me; cd /run/slurm; kill $(cat ./*.pid) $(pidof slurmstepd)\n"
            "while pidof slurmctld slurmd munged; do sleep 0.2; done; rm -rf /run/slurm",
            check=False,
            timeout_s=120,
        )
