# SPDX-License-Identifier: MIT
"""Plays silence through a short ALSA buffer, and counts lost time, underruns and warnings."""

import re
import shlex
from collections.abc import Mapping

from pydantic import Field, field_validator

from smiscope_core.model import (
    MS,
    SECOND,
    US,
    Metric,
    Need,
    Notice,
    Reading,
    SmiscopeError,
    TimeNs,
    Unit,
)
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.shell import between_lines, fail
from smiscope_workloads.sizes import Timed

_NO_CARD = "There is no sound card. Attach one, and see that `aplay -l` lists it."
_PLUG_IN = f"""\
if ! [ -e /dev/snd/pcmC0D0p ]; then
    cut -d ' ' -f 1 /proc/modules >"$WORK/modules-before"
    modprobe -a xhci-pci snd-usb-audio
    cut -d ' ' -f 1 /proc/modules | grep -vxFf "$WORK/modules-before" >"$WORK/modules-added"
    polls=0
    until [ -e /dev/snd/pcmC0D0p ] && [ -e /dev/snd/controlC0 ]; do
        [ $((polls += 1)) -lt 600 ] || {fail(_NO_CARD)}
        sleep 0.1
    done
fi"""
# /proc/modules lists the newest first, which is the order in which they can go.
_UNPLUG = """\
if [ -s "$WORK/modules-added" ]; then
    xargs rmmod <"$WORK/modules-added" && rm "$WORK/modules-added"
fi"""
_STOPPED = Notice(
    "playback-failed",
    "Playback stopped with an error before its time was up.",
    "The other figures cover the time until then; see stderr.txt and kernel-log.txt.",
)


class Audio(Timed):
    default_seconds = (3, 30)

    device: str = Field(default="plughw:0", pattern=r"^[^\x00-\x1f]+$")
    buffer: TimeNs = 20 * MS

    @field_validator("buffer")
    @classmethod
    def _check_buffer(cls, buffer_ns: int) -> int:
        if not MS <= buffer_ns <= 2 * SECOND:
            raise ValueError("buffer is out of range; set it between 1ms and 2s")
        return buffer_ns

    def units(self) -> Mapping[str, Unit]:
        counts = ("underruns", "kernel_warnings", "stopped")
        return {"elapsed": "s", "overtime": "us", **dict.fromkeys(counts, "count")}

    def needs(self) -> tuple[Need, ...]:
        return (Need("aplay", debian="alsa-utils", fedora="alsa-utils"),)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        emulated = site.facts.platform == "emulated"
        return Job(
            self._play(seconds),
            expected_s=seconds,
            before=_PLUG_IN if emulated else "",
            after=_UNPLUG if emulated else "",
            warmup=self._play(1),
        )

    def _play(self, seconds: int) -> str:
        # Sound servers poll too. A blocking write gives up after any pause of about 100 ms.
        play = (
            f"LC_ALL=C aplay --device={shlex.quote(self.device)} --format=dat --file-type=raw "
            f"--nonblock --buffer-time={self.buffer // US} --duration={seconds} /dev/zero"
        )
        # A stream that dies while playing is a result. Any other error is a failure.
        return (
            f"{between_lines(play, begin='Playing*')} 2>aplay.txt && played=1 || played=\n"
            "cat aplay.txt >&2\n"
            """[ "$played" ] || grep -q 'write error' aplay.txt"""
        )

    def parse(self, output: Output) -> Reading:
        log = output.stderr
        if "Playing raw data" not in log:
            raise SmiscopeError("aplay played nothing. Set `device` to one that `aplay -L` lists.")
        stopped = "write error" in log
        warnings = len(output.file("kernel-log.txt").splitlines())
        allowed_s = self.seconds_at(output.site) + self.buffer / SECOND
        overtime_us = None if stopped else max(output.elapsed_s - allowed_s, 0) * 1e6
        metrics = (
            # It comes first: USB audio falls silent in a pause, and then goes on with no underrun.
            Metric("elapsed", None if stopped else output.elapsed_s, "s", "lower"),
            # A few percent of `elapsed` is a hole that anyone would hear.
            Metric("overtime", overtime_us, "us", "lower", latency=True),
            Metric("underruns", len(re.findall("underrun!!!", log)), "count", "lower", misses=True),
            Metric("kernel_warnings", warnings, "count", "lower"),
            Metric("stopped", int(stopped), "count", "lower", misses=True),
        )
        return Reading(metrics, (_STOPPED,) if stopped else ())
