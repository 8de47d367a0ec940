# SPDX-License-Identifier: MIT
"""Turns the probes' hits, in order of time, into calls."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from smiscope.detect.causes.points import PATH_PARTS, POINTS, TracePoint
from smiscope_core.model import SECOND

_ROOT = "\\___"
_MAX_DRIVER_CALL_NS = SECOND
"""A driver's call that has been open for longer has lost its return."""


class Hit(NamedTuple):
    time_ns: int
    cpu: int
    thread: int
    smis: int
    """This is the counter of that CPU."""
    probe: int
    """This is twice the point's index in POINTS, plus one for a return."""
    values: Sequence[int]
    process: str

    @classmethod
    def parse(cls, line: str) -> Self:
        """Parses a `hit` line of the agent."""
        _, *numbers, process = line.split(" ", 6 + PATH_PARTS)
        time_ns, cpu, thread, smis, probe, *values = map(int, numbers)
        # Workers' names carry numbers, which would split one cause into many.
        name = "kworker" if process.startswith("kworker/") else process
        return cls(time_ns, cpu, thread, smis, probe, values, name)


class Call(NamedTuple):
    start_ns: int
    length_ns: int
    smis: int | None
    """This is None if the counter does not tell."""
    kind: str
    what: str
    process: str
    """This is empty if unknown."""


@dataclass
class _Ask:
    what: str
    process: str
    served_by: int | None = None
    """This is the worker thread."""


class CallPairing:
    def __init__(self) -> None:
        self.has_counter = True
        self.calls = Counter[tuple[str, str]]()
        """This counts the calls, with SMIs or without, by their `kind` and `what`."""
        self.time_ns = Counter[tuple[str, str]]()
        self._open: dict[int, tuple[Hit, Call]] = {}
        self._asks: dict[str | None, dict[int, _Ask]] = defaultdict(dict)
        self._methods: dict[int, list[str]] = defaultdict(list)

    def forget(self) -> None:
        """Drops the open calls, which could be paired wrongly after hits were lost."""
        for state in (self._open, self._asks, self._methods):
            state.clear()

    def add(self, hit: Hit) -> Iterator[Call]:
        """Yields a call that ends here, unless the counter shows that it raised no SMI."""
        point, returns = POINTS[hit.probe // 2], bool(hit.probe % 2)
        match point.role, returns:
            case "call", _ if self._is_nested(point, hit):
                pass
            case "call", False:
                self._open[hit.thread] = hit, Call(hit.time_ns, 0, 0, *self._name(point, hit))
            case "call", True:
                yield from self._close(hit.thread, hit)
            case "ask", False:
                self._asks[point.queue].pop(hit.thread, None)
                self._asks[point.queue][hit.thread] = _Ask(point.what, hit.process)
            case "ask", True:
                # Once woken, the asker may take the CPU before its worker has returned.
                ask = self._asks[point.queue].pop(hit.thread, None)
                if ask and ask.served_by and self._is_served(ask, hit):
                    yield from self._close(ask.served_by, hit)
            case "method", _:
                self._methods[hit.thread].append(_path(hit.values))
            case "method end", _:
                del self._methods[hit.thread][-1:]
            case "evaluation", _:
                self._methods.pop(hit.thread, None)

    def _is_nested(self, point: TracePoint, hit: Hit) -> bool:
        """Tells whether a driver made this call, as pcc_cpufreq rings its doorbell through ACPI."""
        if point.kind == "driver" or hit.thread not in self._open:
            return False
        outer = self._open[hit.thread][1]
        return outer.kind == "driver" and hit.time_ns - outer.start_ns < _MAX_DRIVER_CALL_NS

    def _is_served(self, ask: _Ask, hit: Hit) -> bool:
        """Tells whether the worker's open call is this ask's, and on the CPU of the hit."""
        others = (other for asks in self._asks.values() for other in asks.values())
        began = self._open.get(ask.served_by or 0)
        newer = any(other.served_by == ask.served_by for other in others)
        return began is not None and began[0].cpu == hit.cpu and not newer

    def _name(self, point: TracePoint, hit: Hit) -> tuple[str, str, str]:
        if point.queue:
            # The kernel serves them in turn.
            ask = next((a for a in self._asks[point.queue].values() if not a.served_by), None)
            ask = ask or _Ask("", "")
            ask.served_by = hit.thread
            return point.kind, ask.what or point.what, ask.process
        if point.kind != "acpi":
            return point.kind, point.what, hit.process
        port, methods = f"port {hit.values[0]:#x}", self._methods.get(hit.thread)
        if not methods:
            return "acpi", f"ACPI write to {port}", hit.process
        inner = f" via {methods[-1]}" if len(methods) > 1 else ""
        return "acpi", f"ACPI method {methods[0]}{inner}, {port}", hit.process

    def _close(self, thread: int, end: Hit) -> Iterator[Call]:
        if thread not in self._open:
            return
        start, call = self._open.pop(thread)
        length_ns = end.time_ns - start.time_ns
        self.calls[call.kind, call.what] += 1
        self.time_ns[call.kind, call.what] += length_ns
        # The counters of two CPUs cannot be compared.
        smis = end.smis - start.smis if self.has_counter and start.cpu == end.cpu else None
        # A write to a port is posted, so its SMI may still be on its way.
        if smis != 0 or call.kind == "acpi":
            yield call._replace(length_ns=length_ns, smis=smis)


def _path(values: Sequence[int]) -> str:
    """Joins the names of a node and its parents. What lies beyond the root is garbage."""
    names = [value.to_bytes(4, "little").decode("ascii", "replace") for value in values]
    own = names[: names.index(_ROOT)] if _ROOT in names else names
    path = ".".join(name[0] + name[1:].rstrip("_") for name in reversed(own))
    return ("\\" if _ROOT in names else "...") + path
