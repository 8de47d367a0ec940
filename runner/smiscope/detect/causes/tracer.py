# SPDX-License-Identifier: MIT
"""Runs the tracer during a measurement, and writes the calls as they come."""

import csv
import math
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from smiscope import agent
from smiscope.detect.causes.pairing import Call, CallPairing, Hit
from smiscope.detect.causes.points import PATH_PARTS, POINTS, TracePoint
from smiscope.detect.streaming import QUIET_S, script_text, stream_lines
from smiscope.session import Session
from smiscope.session.leftovers import remove_probes_script
from smiscope.targets.shell import interrupted, raise_if_interrupted
from smiscope_core.model import MS, MachineLost, Notice, SmiscopeError, last_lines
from smiscope_core.model.container import kernel_obstacle
from smiscope_core.model.cpus import TAKEN_CPUS
from smiscope_core.model.detection import CALL_TOTALS, CALLS, OTHER_CALLS, UNKNOWN
from smiscope_core.raw_files import RawFiles

MAX_CALLS = 1_000_000
"""This many calls are kept in each of the two files."""
_MAX_DELAY_NS = 100 * MS
"""A hit may reach its buffer this long after its time."""
_ENDS_WITHIN_S = 120
_NEEDS_ROOT = "tracing the kernel's calls needs root."
_CPU_TAKEN = "a real-time task never leaves its CPU, and removing a probe could wait for it."
_CONTAINED = "no probe is set from a container that hides the host's tasks or its lock."
_GROUP = "smiscope_calls"
"""This is the group of the kprobes in trace.sh."""
_PRESENT = "ls /sys/module /sys/firmware"


@dataclass
class TraceOutcome:
    no_causes: str | None = None
    """This says why no call was traced."""
    kinds: set[str] = field(default_factory=set)
    notices: list[Notice] = field(default_factory=list)


@contextmanager
def tracing(session: Session, raw: RawFiles, taken: set[int]) -> Iterator[TraceOutcome]:
    """The outcome is complete once the block has ended. A failure costs only the causes.

    `taken` has the CPUs on which a real-time task polls.
    """
    if kernel_obstacle(session.facts):
        yield TraceOutcome(_CONTAINED)
        return
    if not session.machine.as_root or taken:
        yield TraceOutcome(_CPU_TAKEN if session.machine.as_root else _NEEDS_ROOT)
        return
    undo = session.undo_later(remove_probes_script(_GROUP))
    present = set(session.shell.run(f"{undo}; {_PRESENT}", check=False).text.split())
    recorder = _Recorder([n for n, point in enumerate(POINTS) if point.applies(present)])
    stop, give_up = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1, initializer=interrupted.set, initargs=(give_up,)) as pool:
        work = pool.submit(recorder.run, session, raw, stop)
        work.add_done_callback(lambda _: recorder.ready.set())
        try:
            for _ in range(round(QUIET_S * 10)):
                raise_if_interrupted()
                if recorder.ready.wait(0.1):
                    break
            yield recorder.outcome
            stop.set()
            try:
                work.result(_ENDS_WITHIN_S)
            except TimeoutError:
                recorder.outcome.no_causes = "the tracer did not finish."
        finally:
            give_up.set()


class _Recorder:
    def __init__(self, places: list[int]) -> None:
        self.ready = threading.Event()
        self.outcome = TraceOutcome()
        self._places = places
        self._missing: set[int] = set()
        self._pairing = CallPairing()
        self._hits: list[Hit] = []
        self._losses: list[int] = []
        self._lost = self._paused = False
        self._failed = threading.Event()

    def run(self, session: Session, raw: RawFiles, stop: threading.Event) -> None:
        probes = (arg for place in self._places for arg in _arguments(place, POINTS[place]))
        options = f"--cpus={session.facts.online_cpus or 0}"
        # The detector may then still have the register, and its gaps place the SMIs.
        if session.facts.is_intel and not session.facts.in_guest:
            options += " --counter-optional"
        prelude = f"{agent.prelude()}\n{TAKEN_CPUS}"
        script = script_text("causes/trace.sh", (options, *probes), prelude)
        stderr = bytearray()
        lines = stream_lines(session.shell, script, (stop, self._failed), math.inf, stderr)
        try:
            with closing(lines):
                self._write(self._calls(lines), raw)
        except SmiscopeError as error:
            said = "" if isinstance(error, MachineLost) else stderr.decode(errors="replace")
            self.outcome.no_causes = last_lines(said, 1) or str(error)
            raw.path(CALLS).unlink()
            raw.path(OTHER_CALLS).unlink()

    def _calls(self, batches: Iterator[bytes]) -> Iterator[Call]:
        for batch in batches:
            for line in batch.decode(errors="replace").split("\n"):
                match line.split(" ", 1):
                    case ["hit", _]:
                        self._hits.append(Hit.parse(line))
                    case ["until", time_ns]:
                        yield from self._pair_until(int(time_ns) - _MAX_DELAY_NS)
                    case parts:
                        self._note(parts)
            if self._paused:
                break
        yield from self._pair_until(math.inf)

    def _note(self, parts: list[str]) -> None:
        match parts:
            case ["lost", time_ns]:
                self._lost = True
                self._losses.append(int(time_ns))
            case ["missing", place]:
                self._missing.add(int(place))
            case ["ready"]:
                self.ready.set()
            case ["uncounted"]:
                self._pairing.has_counter = False
            case ["failed"]:
                self._failed.set()
            case ["paused"]:
                self._paused = True

    def _pair_until(self, until_ns: float) -> Iterator[Call]:
        due = sorted(hit for hit in self._hits if hit.time_ns < until_ns)
        self._hits = [hit for hit in self._hits if hit.time_ns >= until_ns]
        for hit in due:
            if any(time_ns < hit.time_ns for time_ns in self._losses):
                self._losses = [time_ns for time_ns in self._losses if time_ns >= hit.time_ns]
                self._pairing.forget()
            yield from self._pairing.add(hit)

    def _write(self, calls: Iterator[Call], raw: RawFiles) -> None:
        found = Counter[str]()
        with ExitStack() as stack:
            tables = {}
            for name in (CALLS, OTHER_CALLS):
                file = stack.enter_context(raw.path(name).open("w", encoding="utf-8", newline=""))
                tables[name] = csv.writer(file, lineterminator="\n")
                tables[name].writerow(Call._fields)
            for call in calls:
                found[name := CALLS if call.smis else OTHER_CALLS] += 1
                if found[name] <= MAX_CALLS:
                    smis = UNKNOWN if call.smis is None else call.smis
                    tables[name].writerow((*call[:2], smis, *call[3:]))
        with raw.path(CALL_TOTALS).open("w", encoding="utf-8", newline="") as file:
            times_ns = self._pairing.time_ns
            rows = ((*key, calls, times_ns[key]) for key, calls in self._pairing.calls.items())
            header = ("kind", "what", "calls", "time_ns")
            csv.writer(file, lineterminator="\n").writerows([header, *rows])
        probed = (POINTS[place] for place in self._places if place not in self._missing)
        self.outcome.kinds = {point.kind for point in probed if point.role == "call"}
        self.outcome.notices = list(self._shortfalls(max(found.values(), default=0)))

    def _shortfalls(self, found: int) -> Iterator[Notice]:
        for point in (POINTS[place] for place in sorted(self._missing) if POINTS[place].usual):
            cost = f'the cause "{point.what}" is not traced'
            if point.role != "call":
                cost = f"some causes of the kind {point.kind} lack their name or process"
            text = f"This kernel's {point.functions[0]} cannot be probed, so {cost}."
            yield Notice("calls-not-probed", text)
        too_low = "The causes' counts may be too low"
        if self._lost:
            yield Notice("calls-dropped", f"{too_low}: calls came too fast to be traced.")
        if found > MAX_CALLS:
            text = f"{too_low}: only the first {MAX_CALLS:,} calls were kept."
            yield Notice("calls-truncated", text)
        if self._paused:
            yield Notice(
                "kprobes-left",
                "The kprobes stay in place, switched off: a real-time task has taken a CPU, and "
                "removing them could wait for it.",
                "Nothing needs doing. A small script removes them once that task has stopped.",
            )


def _arguments(place: int, point: TracePoint) -> tuple[str, ...]:
    def fields(probe: int, fetches: list[str]) -> str:
        parts = (f"word{n}={fetch}:u32" for n, fetch in enumerate(fetches))
        return " ".join([f"probe=\\{probe}:u32", *parts, "process=$comm"])

    at_entry = "" if point.role == "evaluation" else fields(2 * place, point.fetches())
    is_method = point.role.startswith("method")
    at_return = "" if is_method else fields(2 * place + 1, [r"\0"] * PATH_PARTS)
    return str(place), " ".join(point.functions), at_entry, at_return
