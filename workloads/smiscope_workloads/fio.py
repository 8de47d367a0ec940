# SPDX-License-Identifier: MIT
"""Measures sequential reads past the page cache. Nothing of the user's is ever written."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from pydantic import Field

from smiscope_core.model import Need, Notice, Reading, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers import fio
from smiscope_workloads.shell import between_lines, fail, steps
from smiscope_workloads.sizes import FullPath, Timed

_SKIPPING_CLOCK = Notice(
    "exact-clock-disk",
    "The exact clock skips ahead while the guest waits for its disk, so fio's figures mean little.",
    "Leave out `file`, or run it with --target vm:clock=real.",
)
_MODELLED = Notice(
    "modelled-disk",
    "On the exact clock, fio reads a file on a modelled disk that answers in 500 us.",
    "For QEMU's virtual disk, use --target vm:clock=real.",
)
# The exact clock skips ahead while the guest waits for the host. This disk answers by a timer of
# the guest's, which runs on through SMM as a real disk does.
_MOUNT = "/run/smiscope-fio"
_ATTACH = steps(
    "modprobe null_blk gb=1 memory_backed=1 irqmode=2 completion_nsec=500000",
    "mke2fs -q -t ext4 -b 4096 -N 16 -O ^has_journal /dev/nullb0 100M",
    f"mkdir -p {_MOUNT} && mount /dev/nullb0 {_MOUNT}",
)
_DETACH = f"umount {_MOUNT} && rmdir {_MOUNT}; modprobe -r null_blk"
_MODELLED_BYTES = 2**22
# fio gives `:` and `$` in a file's name a meaning, so it is handed a link instead.
_LINK = "fio-input"


class Fio(Timed):
    block_bytes: int = Field(default=131_072, ge=512, le=2**26, multiple_of=512, strict=True)
    file: FullPath | None = None
    """This existing file is read in place of one made for the purpose."""
    raw_device: bool = Field(default=False, strict=True)
    """This lets `file` be a block device."""

    def units(self) -> Mapping[str, Unit]:
        figures = ("mean", "max", "p50", "p99", "p999", "p9999")
        latencies: dict[str, Unit] = {f"read_latency_{figure}": "us" for figure in figures}
        return {"read_bandwidth": "B/s", "read_iops": "op/s", **latencies}

    def needs(self) -> tuple[Need, ...]:
        return (Need("fio", debian="fio", fedora="fio"),)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        job = Job(self._read(seconds), expected_s=seconds, warmup=self._read(1))
        exact = site.facts.clock == "exact"
        if self.file:
            path = shlex.quote(self.file)
            before = steps(self._check(path), _link(path))
            return replace(job, before=before, notices=(_SKIPPING_CLOCK,) if exact else ())
        if exact:
            size = max(_MODELLED_BYTES, self.block_bytes)
            fill = f"dd if=/dev/zero of={_MOUNT}/data bs={size} count=1 oflag=direct status=none"
            before = steps(_ATTACH, fill, _link(f"{_MOUNT}/data"))
            return replace(job, before=before, after=_DETACH, notices=(_MODELLED,))
        own = f"fio-{self.by_size(site, '64M', '2G')}"
        return replace(job, setup=_make(own), before=_link(f'"$WORK/{own}"'))

    def _check(self, path: str) -> str:
        device = fail(f"{self.file} is a raw device. To read it, add raw_device = true.")
        unusable = fail(f"{self.file} is not a file with data on the target. Correct `file`.")
        return (
            f"if [ -b {path} ]; then {'true' if self.raw_device else device}; "
            f"else [ -f {path} ] && [ -s {path} ] || {unusable}; fi"
        )

    def _read(self, seconds: int) -> str:
        # fio runs these two around its I/O, sending their outputs 1 and 2 to files.
        marks = " ".join(f"--exec_{at}=\"sh -c 'echo {at} >&4'\"" for at in ("prerun", "postrun"))
        read = (
            f"fio --readonly --eta=never --name=read --filename={_LINK} --allow_file_create=0 "
            f"--rw=read --bs={self.block_bytes} --direct=1 --ioengine=psync "
            f"--output-format=json --time_based --runtime={seconds} {marks}"
        )
        return between_lines(f'(cd "$WORK" && {read} 4>&2)', begin="prerun", end="postrun")

    def parse(self, output: Output) -> Reading:
        return fio.parse(output.stdout)


def _link(path: str) -> str:
    return f'ln -sfn {path} "$WORK/{_LINK}"'


def _make(name: str) -> str:
    """Returns a script that writes random data, which no layer below can compress or skip."""
    size = name.removeprefix("fio-")
    write = steps(f"head -c {size} /dev/urandom >fio-new", "sync fio-new", f"mv fio-new {name}")
    return f"[ -f {name} ] || {{ {write}; }}"
