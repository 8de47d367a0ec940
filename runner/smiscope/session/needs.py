# SPDX-License-Identifier: MIT
"""Finds a machine's facts, the programs that it lacks, and how to get those."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from smiscope.targets import Shell
from smiscope_core.model import Facts, Need, SmiscopeError, parse_status

_COMPILER = """
grep -Es '^CONFIG_(CC_VERSION_TEXT|LD_IS_LLD)=' "/lib/modules/$(uname -r)/build/.config" ||
    cat /proc/version
"""
_WRAPPED = ("turbostat",)
"""Ubuntu has these as scripts, which only warn until the running kernel's tools are there."""

_UBUNTU_TOOLS = "on Ubuntu, linux-tools-$(uname -r) instead"
_NOT_FREE = "may need the component non-free (Debian) or multiverse (Ubuntu)"
_DEBIAN_REMARKS = {
    "linux-cpupower": _UBUNTU_TOOLS,
    "lmbench": _NOT_FREE,
    "netperf": _NOT_FREE,
}
_FEDORA_REMARKS = {"netperf": "on RHEL, from EPEL or from source"}


def facts_script() -> str:
    return Path(__file__).with_name("facts.sh").read_text()


def gather_facts(shell: Shell) -> Facts:
    return parse_facts(shell.name, shell.run(facts_script()).text)


def parse_facts(name: str, text: str) -> Facts:
    """Reads what facts.sh printed on the machine of that name."""
    found = {key: value for key, value in parse_status(text).items() if value}
    if found.get("machine") != "x86_64":
        raise SmiscopeError(
            f"{name} is not an x86-64 Linux machine ({found.get('machine')}), and smiscope "
            "measures only those. The emulated one is --target vm."
        )
    return Facts.model_validate(found)


def module_needs(shell: Shell, release: str | None) -> tuple[Need, ...]:
    """Returns what building a module takes on this machine."""
    return needs_of_kernel(release or "", shell.run(_COMPILER, check=False).text)


def needs_of_kernel(release: str, compiler_text: str) -> tuple[Need, ...]:
    headers = "/lib/modules/$(uname -r)/build/Makefile"
    return (
        Need("make", "make", "make"),
        *_toolchain(compiler_text),
        Need(headers, "linux-headers-$(uname -r)", _devel_package(release)),
    )


def _toolchain(compiler_text: str) -> tuple[Need, ...]:
    """Returns the programs that smi-driver/Makefile and the kernel's headers will call."""
    if "clang version" in compiler_text:
        clang = Need("clang", "clang", "clang")
        llvm = Need("ld.lld", "lld", "lld"), Need("llvm-objcopy", "llvm", "llvm")
        return (clang, *llvm) if "LLD" in compiler_text else (clang,)
    # Debian's and Ubuntu's headers call the very gcc that built the kernel, such as gcc-12.
    versioned = re.search(r"\bgcc-[0-9]+(?= \()", compiler_text)
    gcc = versioned[0] if versioned else "gcc"
    return (Need(gcc, gcc, "gcc"),)


def _devel_package(release: str) -> str:
    """Each variant of a kernel of the Red Hat family has its own package of headers."""
    version, plus, ending = release.rpartition("+")
    if not (plus and re.fullmatch(r"rt|debug|rt-debug", ending)):
        version, ending = release, ""
    marks = [name for name, mark in (("rt", ".rt"), ("uek", "uek.")) if mark in version]
    variant = "-".join(dict.fromkeys(filter(None, [*marks, *ending.split("-")])))
    return (
        f"kernel-{variant}-devel-{shlex.quote(version)}" if variant else "kernel-devel-$(uname -r)"
    )


def missing(shell: Shell, needs: Iterable[Need]) -> list[Need]:
    needs = list(dict.fromkeys(needs))
    if not needs:
        return []
    tests = "\n".join(f"{_test(need.program)} || echo {n}" for n, need in enumerate(needs))
    answer = shell.run(tests)
    return [needs[int(number)] for number in answer.text.split()]


def _test(program: str) -> str:
    if program in _WRAPPED:
        return f"{program} --version > /dev/null 2>&1"
    if "/" not in program:
        return f"command -v {shlex.quote(program)} > /dev/null"
    pieces = re.split(r"(\*|\$\(uname -r\))", program)
    pattern = "".join(piece if n % 2 else shlex.quote(piece) for n, piece in enumerate(pieces))
    return f'{{ set -- {pattern}; [ -e "$1" ]; }}'


def install_advice(needs: Sequence[Need]) -> str:
    """Returns `lacks ...`, and a command to paste for each family of distributions."""
    lines = [f"lacks {', '.join(need.program for need in needs)}."]
    for family, install, packages, remarks in (
        ("Debian/Ubuntu", "apt-get install", [need.debian for need in needs], _DEBIAN_REMARKS),
        ("Fedora/RHEL", "dnf install", [need.fedora for need in needs], _FEDORA_REMARKS),
    ):
        packaged = list(dict.fromkeys(filter(None, packages)))
        notes = [remarks[package] for package in packaged if package in remarks]
        notes += [
            f"{need.program} is not packaged; build it from source"
            for need, package in zip(needs, packages, strict=True)
            if not package
        ]
        command = [f"sudo {install} {' '.join(packaged)}"] if packaged else []
        lines.append(f"  {family}: {'  # '.join([*command, *dict.fromkeys(notes)])}")
    return "\n".join(lines)
