# SPDX-License-Identifier: MIT
"""Compiles things for a machine, once."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from smiscope.targets.files import pack
from smiscope.targets.shell import Shell
from smiscope_core.assets import read_sources
from smiscope_core.cache import cached
from smiscope_core.model import Build, Say, SmiscopeError, last_lines

_SCRIPT = """
folder=$(mktemp -d /var/tmp/smiscope-build.XXXXXX) || exit
trap 'rm -rf "$folder"' EXIT
trap exit HUP INT TERM PIPE
cd "$folder" && tar -x -m -f - && mkdir -p out || exit
export LC_ALL=C RELEASE={release}
export KDIR=/lib/modules/$RELEASE/build
sh -ec {script} >&2 < /dev/null && tar -c -f - -C out .
"""
_WARNING = re.compile(r"^.*: warning: .*|^WARNING: .*", re.MULTILINE)
"""This matches a warning of the compiler, the linker, objtool or modpost."""
_WARNINGS_SHOWN = 20


@dataclass(frozen=True)
class Builder:
    """Compiles a machine's binaries, on that machine or, for the VM, in its Debian tree."""

    shell: Shell
    release: str
    toolchain: str
    """This key is equal for machines that can share programs."""
    kernel: str
    """This key and `toolchain` are equal for machines that can share modules."""

    def archive(self, build: Build, say: Say) -> Path:
        """Returns a tar file of the build's result. A module's warnings are shown each time."""

        def make(entry: Path) -> None:
            what = f"{build.name} for Linux {self.release}" if build.for_kernel else build.name
            say(f"Building {what}")
            script = _SCRIPT.format(
                release=shlex.quote(self.release), script=shlex.quote(build.script)
            )
            with (entry / "out.tar").open("wb") as output:
                done = self.shell.run(script, pack(build.sources), check=False, output=output)
            if done.status:
                raise SmiscopeError(
                    f"Building {build.name} for {self.shell.name} failed:\n"
                    f"{last_lines(done.stderr, 25)}\n"
                    "`smiscope doctor` lists the packages that builds need."
                )
            if build.for_kernel and (warnings := _WARNING.findall(done.stderr)):
                (entry / "warnings.txt").write_text("\n".join(dict.fromkeys(warnings)), "utf-8")

        kernel = self.kernel if build.for_kernel else None
        inputs = (sorted(build.sources.items()), build.script, self.toolchain, kernel)
        entry = cached(f"builds/{build.name}", inputs, make, say)
        if (entry / "warnings.txt").exists():
            say(
                self._format_warnings(
                    build, (entry / "warnings.txt").read_text("utf-8").splitlines()
                )
            )
        return entry / "out.tar"

    def _format_warnings(self, build: Build, warnings: list[str]) -> str:
        lines = warnings[:_WARNINGS_SHOWN]
        if len(warnings) > len(lines):
            lines.append(f"and {len(warnings) - len(lines)} more")
        return (
            f"Warning: {build.name} does not build cleanly for Linux {self.release} on "
            f"{self.shell.name}, and may misbehave there. Please report this:\n  "
        ) + "\n  ".join(lines)


def builder_on(shell: Shell) -> Builder:
    """Returns a builder on the machine itself. Nodes with the same packages share their builds."""
    release, version, packages = shell.run(
        "uname -r; uname -v; { dpkg-query -W || rpm -qa; cat /etc/os-release; } | sort | cksum"
    ).text.splitlines()
    return Builder(shell, release, toolchain=packages, kernel=f"{release} {version}")


def driver_build() -> Build:
    sources = read_sources("smi-driver", "Makefile", "Kbuild", "**/*.[ch]", "**/*.sh")
    return Build(
        "smidriver",
        # A build by hand leaves smidriver.mod.c in the folder.
        {name: text for name, text in sources.items() if not name.endswith(".mod.c")},
        'make -j"$(nproc)" KDIR="$KDIR"\nstrip --strip-debug -o out/smidriver.ko smidriver.ko',
    )
