# SPDX-License-Identifier: MIT
"""Measures the time that a build of Linux takes."""

import hashlib
import shlex
from collections.abc import Mapping

from pydantic import Field

from smiscope_core.model import Build, Metric, Need, Reading, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.programs import GCC, build_from
from smiscope_workloads.shell import count_of, fail, steps
from smiscope_workloads.sizes import FullPath, Sized, Workers

_FEW_OBJECTS = "lib/cmdline.o lib/sort.o lib/list_sort.o lib/llist.o lib/math/gcd.o kernel/range.o"
_FEW_OBJECTS_S = 5
_DEFCONFIG_S = 1_500
"""This guess for one job sets the estimate and the timeout."""
_MAKE_TARGET = r"^[\w./][\w./+-]*$"


class Compile(Sized):
    jobs: Workers = 1
    source: FullPath | None = None
    """This Linux tree or tarball on the target is copied, and replaces the distribution's."""
    config: str | None = Field(default=None, pattern=_MAKE_TARGET)
    goal: str | None = Field(default=None, pattern=_MAKE_TARGET)

    def units(self) -> Mapping[str, Unit]:
        return {"elapsed": "s"}

    def needs(self) -> tuple[Need, ...]:
        return (
            GCC,
            *(Need(name, debian=name, fedora=name) for name in ("make", "flex", "bison", "bc")),
            Need("xz", debian="xz-utils", fedora="xz"),
            Need("/usr/include/libelf.h", debian="libelf-dev", fedora="elfutils-libelf-devel"),
            Need("/usr/include/openssl/ssl.h", debian="libssl-dev", fedora="openssl-devel"),
        )

    def job(self, site: Site) -> Job:
        own_choice = self.source or self.config or self.goal
        if self.by_size(site, True, False) and not own_choice:
            return self._excerpt()
        return self._whole(site)

    def _excerpt(self) -> Job:
        make = 'make -s -C "$WORK/linux-excerpt-tree"'
        unpack = _unpack("linux-excerpt/linux.tar", "linux-excerpt-tree")
        return Job(
            f"{make} -j {count_of(self.jobs)}",
            expected_s=_FEW_OBJECTS_S,
            setup=unpack,
            before=f"{make} clean",
            builds=(_distribution_source("linux-excerpt", _FEW_OBJECTS),),
        )

    def _whole(self, site: Site) -> Job:
        config = self.config or self.by_size(site, "tinyconfig", "defconfig")
        goal = self.goal or self.by_size(site, _FEW_OBJECTS, "vmlinux")
        tree = "linux-" + hashlib.sha256(f"{self.source} {config}".encode()).hexdigest()[:8]
        make = f'make -s -C "$WORK/{tree}"'
        prepare = steps(self._obtain(tree), f"{make} {config}", f"touch {tree}.ready")
        cpus = site.facts.cpus or 1
        known = not (site.small or self.config or self.goal) and self.size != "small"
        jobs = cpus if self.jobs == "all" else min(self.jobs, cpus)
        return Job(
            f"{make} -j {count_of(self.jobs)} {goal}",
            expected_s=_DEFCONFIG_S / jobs + 30 if known else None,
            setup=f"[ -e {tree}.ready ] || {{ {prepare}; }}",
            before=steps(f"{make} clean", f'sync -f "$WORK/{tree}"'),
            builds=() if self.source else (_distribution_source("linux-source", ""),),
            # Fills the page cache as a timed build would, in the least time.
            warmup=f"{make} -j {count_of('all')} {goal}",
            warmup_s=_DEFCONFIG_S / cpus + 30 if known else None,
        )

    def _obtain(self, tree: str) -> str:
        if not self.source:
            return _unpack("linux-source/linux.tar", tree)
        source = shlex.quote(self.source)
        absent = fail(f"{self.source} is not a Linux tree or tarball on the target. Fix `source`.")
        return (
            f"if [ -f {source}/Kconfig ]; then cp -a {source}/. {tree}\n"
            f"elif [ -f {source} ]; then {_unpack(source, tree)}\n"
            f"else {absent}; fi"
        )

    def parse(self, output: Output) -> Reading:
        return Reading((Metric("elapsed", output.elapsed_s, "s", "lower"),))


def _distribution_source(name: str, objects: str) -> Build:
    return build_from(name, "linux-source.sh", f"sh linux-source.sh {objects}")


def _unpack(tarball: str, tree: str) -> str:
    return f"mkdir -p {tree} && tar -xf {tarball} -C {tree} --strip-components=1"
