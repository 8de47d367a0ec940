# SPDX-License-Identifier: MIT
"""Debian's real Slurm: on this machine in private namespaces, or in a guest."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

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
        return done.stderr.split("Granted job allocation ")[1].split()[0]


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
