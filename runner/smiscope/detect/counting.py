# SPDX-License-Identifier: MIT
"""Counts SMIs with no module and no compiler: by the msr device, or by perf."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator

from smiscope.detect.request import Progress, Request
from smiscope.detect.streaming import detect_script, save_during, stream_lines
from smiscope.session import Session
from smiscope.session.needs import PERF, install_advice
from smiscope.session.realtime import taken_cpus
from smiscope_core.model import SECOND, Facts, Notice, SmiscopeError
from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_core.model.detection import COUNTS, COUNTS_HEADER
from smiscope_core.store import RawFiles

_MOST_STEPS = 3600
"""The counter is read once a second, or less often in a measurement of over an hour."""
_WRAP = 1 << 32
_NAMES = {
    "msr": "the msr device",
    "msr/smi/": "perf's msr/smi event",
    "ls_smi_rx:D": "AMD's ls_smi_rx event",
    "r2b:D": "AMD's event 0x2b",
}
_VOUCHED_FOR = ("msr/smi/", "ls_smi_rx:D")
"""perf offers these only on processors that have them, so on hardware their 0 is a count."""


class Tally:
    """Adds up what detect.sh prints. The machine's count is the largest of any CPU."""

    def __init__(self, facts: Facts) -> None:
        self.counter: str | None = None
        self.elapsed_s = 0.0
        self.msr_declined = False
        self._facts = facts
        self._totals = Counter[str]()
        self._last: list[int] = []
        self._first_s = 0.0
        self._shown_to_work = False
        self._interrupted = False
        self._lacks_perf = False

    @property
    def name(self) -> str | None:
        return _NAMES.get(self.counter or "")

    @property
    def count(self) -> int:
        return max(self._totals.values(), default=0)

    @property
    def no_count(self) -> str | None:
        """Why the count cannot be trusted, if it cannot."""
        if self.counter is None:
            return self._no_counter()
        if self._interrupted:
            return f"{self.name} could not be read for a part of the time."
        if self._shown_to_work or (
            self._facts.platform == "hardware" and self.counter in _VOUCHED_FOR
        ):
            return None
        return f"{self.name} only ever read 0, as an unimplemented counter does."

    def _no_counter(self) -> str:
        why = "neither the msr device nor perf gives an SMI counter here; Intel has one from "
        why += "Nehalem, AMD from Zen 2."
        if self._facts.rt_throttling is False:
            why += (
                " With real-time throttling off, loading the module msr can hang, so smiscope does"
                " not: load it at boot, before your real-time tasks."
            )
        elif self.msr_declined:
            why += " The module msr was not loaded; --count-only with --yes allows that."
        return f"{why} The machine {install_advice([PERF])}" if self._lacks_perf else why

    def add(self, line: str) -> bool:
        """Returns whether the line was a reading."""
        match line.split(), line.split(","):
            case ["counter", name], _:
                self.counter = name
                return False
            case ["lacks", "perf"], _:
                self._lacks_perf = True
                return False
            case ["sample", uptime_s, *counts], _:
                self._add_registers(float(uptime_s), [int(count) for count in counts])
            case _, [time_s, cpu, count, *_] if cpu.startswith("CPU"):
                self._add_interval(float(time_s), cpu, count)
            case _:
                return False
        return True

    def _add_registers(self, uptime_s: float, counts: list[int]) -> None:
        if not self._last:
            self._last, self._first_s = counts, uptime_s
        self.elapsed_s = uptime_s - self._first_s
        if not counts or len(counts) != len(self._last):
            self._interrupted = True
            return
        for place, (last, now) in enumerate(zip(self._last, counts, strict=True)):
            self._totals[str(place)] += (now - last) % _WRAP
        self._last = counts
        self._shown_to_work |= any(counts)

    def _add_interval(self, time_s: float, cpu: str, count: str) -> None:
        self.elapsed_s = time_s
        if count.isdecimal():
            self._totals[cpu] += int(count)
            self._shown_to_work |= int(count) > 0
        else:
            self._interrupted = True


def count(
    session: Session,
    request: Request,
    raw: RawFiles,
    stop: threading.Event,
    progress: Callable[[Progress], None],
    tally: Tally,
    may_load_msr: bool,
) -> Iterator[Notice]:
    """Writes a line for each reading, and leaves in `tally` how far they can be trusted."""
    seconds = request.duration_ns / SECOND
    steps = max(1, min(round(seconds), _MOST_STEPS))
    times = (f"{seconds:.3f}", str(steps), f"{seconds / steps:.3f}")
    online = parse_cpus(session.facts.online_cpus or "0")
    asked = asked_cpus(request.cpus, online)
    # perf moves to each CPU that it counts on; the msr device only interrupts it.
    free = online - taken_cpus(session)
    for_perf = asked & free or {min(free or online)}
    lists = (",".join(map(str, sorted(cpus))) for cpus in (asked, for_perf))
    arguments = ("count", *lists, "yes" if may_load_msr else "no", *times)
    script = detect_script(session, request, arguments)
    said, every_s = bytearray(), seconds / steps
    with raw.path(COUNTS).open("w", buffering=1) as file:
        file.write(f"{COUNTS_HEADER}\n")
        for lines in stream_lines(session.shell, script, stop, every_s=every_s, complaints=said):
            if sum(map(tally.add, lines.decode(errors="replace").splitlines())):
                file.write(f"{tally.elapsed_s:.3f} {tally.count}\n")
                known = None if tally.no_count else tally.count
                progress(Progress(round(tally.elapsed_s * SECOND), known))
    if tally.counter:
        yield from save_during(session, request, said, raw)
    if request.cpus and for_perf != asked and tally.counter not in (None, "msr"):
        yield Notice(
            f"SMIs were counted on CPU {format_cpus(for_perf)}: a real-time task never leaves CPU "
            f"{format_cpus(asked - free)}, where perf would wait for ever.",
            "An SMI that stops every CPU is counted on any of them, so leave that CPU out of "
            "--cpus.",
            blocks_pass=True,
        )


def needs_msr_module(session: Session) -> bool:
    """Returns whether loading the module `msr` is both needed for its device and safe."""
    if session.facts.rt_throttling is False or not session.machine.as_root:
        return False
    return bool(session.shell.run("[ -e /sys/class/msr ]", check=False).status)


def asked_cpus(asked: str | None, online: set[int]) -> set[int]:
    """By default the first CPU, which is seldom isolated."""
    if asked is None:
        return {min(online)}
    chosen = online if asked == "all" else parse_cpus(asked)
    if not chosen <= online:
        raise SmiscopeError(
            f"--cpus {asked} names a CPU that is not online; choose from {format_cpus(online)}."
        )
    return chosen
