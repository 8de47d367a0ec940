# SPDX-License-Identifier: MIT
"""Makes Debian's systemd the guest's process 1, for `init=systemd`."""

import shlex

from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.sandbox import SCRIPTS

_START = "/vm/initramfs/overlay/start.sh"


def handover_script(options: VmOptions) -> str:
    """Returns the shell that replaces start.sh from the line that reports readiness on."""
    if options.init != "systemd":
        return ""
    ending = shlex.quote((SCRIPTS / "start-systemd.sh").read_text())
    return f"sed -i '/smiscope: ready/,$d' {_START}\nprintf %s {ending} >> {_START}\n"
