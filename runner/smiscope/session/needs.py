# SPDX-License-Identifier: MIT
"""Which programs a machine lacks, and how to get them."""

import re
import shlex
from collections.abc import Iterable, Sequence

from smiscope.model import Need
from smiscope.targets import Shell

MODULE_BUILD = (
    Need("make", "make", "make"),
    Need("gcc", "gcc", "gcc"),
    Need(
        "/lib/modules/$(uname -r)/build/Makefile",
        "linux-headers-$(uname -r)",
        "kernel-devel-$(uname -r)",
    ),
)


def missing(shell: Shell, needs: Iterable[Need]) -> list[Need]:
    needs = list(dict.fromkeys(needs))
    if not needs:
        return []
    tests = "\n".join(f"{_test(need.program)} || echo {n}" for n, need in enumerate(needs))
    answer = shell.run(tests)
    return [needs[int(number)] for number in answer.text.split()]


def _test(program: str) -> str:
    if "/" not in program:
        return f"command -v {shlex.quote(program)} > /dev/null"
    pieces = re.split(r"(\*|\$\(uname -r\))", program)
    pattern = "".join(piece if n % 2 else shlex.quote(piece) for n, piece in enumerate(pieces))
    return f'{{ set -- {pattern}; [ -e "$1" ]; }}'


def install_advice(needs: Sequence[Need]) -> str:
    """`lacks ...`, with the commands that install it."""
    lines = [f"lacks {', '.join(need.program for need in needs)}."]
    for family, install, packages in (
        ("Debian/Ubuntu", "apt-get install", [need.debian for need in needs]),
        ("Fedora/RHEL", "dnf install", [need.fedora for need in needs]),
    ):
        steps = [f"sudo {install} {' '.join(dict.fromkeys(filter(None, packages)))}"] * any(
            packages
        )
        steps += [
            f"build {need.program} from source, as it is not packaged"
            for need, package in zip(needs, packages, strict=True)
            if not package
        ]
        lines.append(f"{family}: {'; '.join(steps)}.")
    return " ".join(lines)
