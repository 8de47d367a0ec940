# SPDX-License-Identifier: MIT
"""Defines what a user asks of `detect`, and gets consent to what that does to a kernel."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from smiscope.session import Permits, Session, authorise
from smiscope_core.model import BITS_LIMIT_NS, MS, SECOND, US, Facts, Load, format_time
from smiscope_core.model.options import DetectOptions

DURATION_NS = (100 * MS, 31 * 86_400 * SECOND)
WINDOW_NS = (100 * US, 100 * MS)
THRESHOLD_NS = (2 * US, SECOND)
"""Each pair is the minimum and the maximum that may be asked for."""
NOT_AGREED = "changes to the kernel were not agreed. --yes allows them."
_DETECTOR = (
    "  load the module smidriver, which taints the kernel until the next boot, and keep a CPU "
    "busy with interrupts off for up to {window_ms:g} ms at a time"
)
_KPROBES = "  set kprobes on the kernel's calls to the firmware, to name the causes of SMIs"
_MSR = "  load the module msr, if nothing else gives the SMI counter"


@dataclass(frozen=True)
class Request:
    duration_ns: int = 60 * SECOND
    limit_ns: int = BITS_LIMIT_NS
    window_ns: int | None = None
    """None leaves it to `window_at`."""
    threshold_ns: int = 10 * US
    cpus: str | None = None
    """This is `all` or a list such as `2,4-7`. None leaves the choice to the machine."""
    count_only: bool = False
    passive: bool = False
    sample_ns: int | None = None
    """This is the period of `passive`. None stands for the default."""
    inject: Load | None = None
    without_module: bool = False
    max_rate: float | None = None
    """This is in SMIs a second."""
    during: str | None = None
    no_causes: bool = False

    @property
    def spins(self) -> bool:
        return not (self.count_only or self.passive)

    @property
    def min_gap_ns(self) -> int:
        """A gap over the limit must never be under the threshold."""
        return min(self.threshold_ns, self.limit_ns)

    def window_at(self, facts: Facts) -> int:
        # The emulated CPU is slow to get from one window to the next, and has nothing to disturb.
        return self.window_ns or (100 * MS if facts.platform == "emulated" else 10 * MS)

    def detector_args(self, facts: Facts) -> str:
        window_ns = self.window_at(facts)
        times = {"timeout": self.duration_ns, "window": window_ns, "threshold": self.min_gap_ns}
        args = " ".join(f"{key}={format_time(time_ns)}" for key, time_ns in times.items())
        if facts.cpus == 1:
            # The reader's time is taken from the watcher, so it wakes less often.
            args += " interval=3s"
        return f"{args} cpus={self.cpus}" if self.cpus else args

    def options(self) -> DetectOptions:
        """Returns what the run's manifest keeps of the request."""
        load, replay = self.inject, self.inject if self.inject and self.inject.recording else None
        described = {"inject": load and load.consent_text(), "replay": replay}
        return DetectOptions.model_validate(vars(self) | described)


@dataclass(frozen=True)
class Progress:
    """These are one machine's totals so far. None stands for unknown."""

    elapsed_ns: int
    smi_count: int | None
    longest_ns: int | None = None


@dataclass(frozen=True)
class Supervisor:
    """Its functions take a target's name, and are called from several threads."""

    permits: Permits
    say: Callable[[str, str], None] = lambda target, text: None
    progress: Callable[[str, Progress], None] = lambda target, progress: None
    stop: threading.Event = field(default_factory=threading.Event)
    """Once set, every measurement ends early and keeps what it has."""


def agree_to_changes(session: Session, request: Request, permits: Permits, wants_msr: bool) -> bool:
    """Returns whether modules may be loaded and kprobes set. Raises if a load is refused.

    One question covers everything, so a yes to a load is a yes to the rest.
    """
    changes = "\n".join(_changes(session, request, wants_msr))
    if load := request.inject:
        events = load.max_pauses(request.duration_ns / SECOND) if load.recording else 0
        also = changes and f"smiscope will also:\n{changes}"
        authorise(session, {"--inject": load}, permits, events, also=also)
        return True
    return bool(changes) and permits.may_instrument(session.machine.name, session.facts, changes)


def _changes(session: Session, request: Request, wants_msr: bool) -> list[str]:
    if not session.machine.as_root:
        return []
    msr = [_MSR] if wants_msr else []
    if not request.spins:
        return msr
    window_ms = request.window_at(session.facts) / 1e6
    changes = [] if request.without_module else [_DETECTOR.format(window_ms=window_ms), *msr]
    return changes if request.no_causes or session.machine.host else [*changes, _KPROBES]
