# SPDX-License-Identifier: MIT
"""Further Debian packages, fetched on first use and unpacked beside the tree."""

from pathlib import Path

from smiscope.targets.vm.sandbox import Sandbox
from smiscope.targets.vm.tree import tree
from smiscope_core.cache import cached
from smiscope_core.model import Say

_FETCH = """mkdir -p /tmp/apt/lists/partial /tmp/debs/partial
apt() {{
    apt-get -q -y -o Debug::NoLocking=1 -o Dir::State::Lists=/tmp/apt/lists \
        -o Dir::Cache=/tmp/apt -o Dir::Cache::Archives=/tmp/debs "$@"
}}
apt update
apt install --download-only --no-install-recommends {names}
rm -f /tmp/debs/{leave_out}_*
for package in /tmp/debs/*.deb; do dpkg-deb -x "$package" /out; done
"""


def unpacked(names: str, say: Say, leave_out: str = "") -> Path:
    """A folder with those packages, and what they need that the tree lacks but for `leave_out`."""
    root, script = tree(say), _FETCH.format(names=names, leave_out=leave_out)

    def fetch(entry: Path) -> None:
        say(f"Fetching {names} from Debian; this happens once")
        Sandbox(names, root, writable={"/out": entry}).step(f"Fetching {names}", script)

    return cached("vm/packages", (root.name, script), fetch, say)
