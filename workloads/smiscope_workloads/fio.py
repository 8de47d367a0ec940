# SPDX-License-Identifier: MIT
"""Sequential reads from a file, past the page cache. Nothing of the user's is ever written."""

import shlex

from pydantic import Field

from smiscope.model import Need, Notice, Reading
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers import fio
from smiscope_workloads.shell import between_lines, fail, steps
from smiscope_workloads.sizes import FullPath, Timed

_SKIPPING_CLOCK = Notice(
    "The exact clock skips ahead while the guest waits for its disk, so fio's figures mean little.",
    "Run it with --target vm:clock=real, or on hardware.",
)
# fio gives `:` and `$` in a file's name a meaning, so it is handed a link instead.
_LINK = "fio-input"


class Fio(Timed):
    block_bytes: int = Field(default=131_072, ge=512, le=2**26, multiple_of=512, strict=True)
    file: FullPath | None = None
    """An existing file to read, in place of one made for the purpose."""
    raw_device: bool = Field(default=False, strict=True)
    """Lets `file` be a block device."""

    def needs(self) -> tuple[Need, ...]:
        return (Need("fio", debian="fio", fedora="fio"),)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        own = f"fio-{self.by_size(site, '64M', '2G')}"
        path = shlex.quote(self.file) if self.file else f'"$WORK/{own}"'
        return Job(
            self._read(seconds),
            expected_s=seconds,
            setup="" if self.file else _make(own),
            before=steps(self._check(path), f'ln -sfn {path} "$WORK/{_LINK}"'),
            warmup=self._read(1),
            notices=(_SKIPPING_CLOCK,) if site.facts.clock == "exact" else (),
        )

    def _check(self, path: str) -> str:
        if not self.file:
            return ""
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
            f"--time_based --runtime={seconds} {marks}"
        )
        return between_lines(f'(cd "$WORK" && {read} 4>&2)', begin="prerun", end="postrun")

    def parse(self, output: Output) -> Reading:
        return fio.parse(output.stdout)


def _make(name: str) -> str:
    """Random data, which no layer below can compress or skip."""
    size = name.removeprefix("fio-")
    write = steps(f"head -c {size} /dev/urandom >fio-new", "sync fio-new", f"mv fio-new {name}")
    return f"[ -f {name} ] || {{ {write}; }}"
