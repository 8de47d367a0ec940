# SPDX-License-Identifier: MIT
"""What a machine really took inside a trial's window, and whether that is what was asked for."""

from dataclasses import dataclass
from typing import Self

from smiscope_core.model import SECOND, Notice, Window

_EDGE = 1
"""An SMI that falls while the status is being read may be in one count and not in the other."""

_OWN_SMIS = Notice(
    "The hardware counter shows SMIs that smiscope did not raise. They are in smi_count, but "
    "their time is not in smm_fraction.",
    "Measure them with `smiscope detect`.",
)
_LOST_SMIS = Notice(
    "The hardware counter rose by less than the driver fired, so some writes raised no SMI.",
    "Run the plan `validate` on this machine before relying on the dose.",
)
_NO_COUNTER = Notice(
    "No SMI counter can be read, so the number of SMIs rests on the driver alone and leaves out "
    "the firmware's own.",
    "`smiscope doctor` says why.",
)
_MISSED = Notice(
    "The driver missed periods, so the load was lighter than planned. The dose shown is the "
    "measured one.",
    "Lengthen the period or shorten the duration.",
)
_TIMER_SLOW = Notice(
    "The chipset's timer raised fewer SMIs than its period gives, so the load was lighter than "
    "planned. The dose shown is the measured one.",
    "That is usual on silicon, where the timer starts again only after each SMI. For an exact "
    "rate, use the generator `delay` or `blackbox`.",
)
_NOTHING_FIRED = Notice(
    "No injected pause fell inside the timed window.",
    "Let the workload run for several periods, or shorten the period.",
)
_UNTIMED = Notice(
    "The length of the injected SMIs is unknown, and with it the time in SMM.",
    "Measure it with `smiscope detect --inject`.",
)
_REQUESTED = Notice(
    "The time in SMM is the count of SMIs times their requested length, not a measurement. It "
    "leaves out entering and leaving SMM and the firmware's own work, so it is too low, and a "
    "workload seems to lose more than its dose.",
    "Measure the whole length with `smiscope detect --inject`.",
)
_DECLINED = Notice(
    "Some CPUs missed stalls, as they had not yet begun the one before. The dose shown is CPU 0's.",
    "Lengthen the period, and look for what keeps interrupts off on the other CPUs.",
)
_STAGGERED = Notice(
    "Reaching every CPU took over half of a stall's length at times, so the CPUs did not stand "
    "still together as they do in an SMI.",
    "Lengthen the duration, or use a generator that raises SMIs.",
)
_CLOCKS_DIFFER = Notice(
    "The kernel's clock and the TSC differ by over 1% on the length of the timed window. If the "
    "kernel lost time in the pauses, rates are too high and elapsed times too short.",
    "Use the clocksource tsc; the plan `drift` shows what another one loses.",
)


@dataclass(frozen=True)
class Dose:
    """None stands for unknown."""

    elapsed_s: float | None = None
    smi_count: int | None = None
    """By the hardware counter or, without one, the SMIs that the driver raised."""
    fired: int | None = None
    """The driver's pauses: SMIs or stalls."""
    smm_fraction: float | None = None
    """The share of the window that they took."""
    edge_error_ns: float | None = None
    """In a guest: how far each end of its window may be from its place on the host's clock."""

    @classmethod
    def of(cls, window: Window | None, edge_error_ns: float | None = None) -> Self:
        if window is None:
            return cls()
        count = window.smi_count
        if count is None and window.armed and not window.stalls:
            count = window.fired
        untimed = bool(window.fired) and not window.smm_ns
        fraction = None if untimed else window.smm_fraction
        return cls(window.elapsed_ns / SECOND, count, window.fired, fraction, edge_error_ns)


def check(window: Window, loaded: bool) -> list[Notice]:
    """Sets the driver's account against the counter. `loaded`: whether pauses were planned."""
    raised = 0 if window.stalls else window.fired
    surplus = None if window.smi_count is None or raised is None else window.smi_count - raised
    edge = _EDGE if raised else 0
    by_tsc_ns = window.tsc_elapsed_ns
    missed = window.armed and bool(window.change("missed"))
    by_timer = window.end.get("generator") == "chipset"
    problems = {
        _CLOCKS_DIFFER: by_tsc_ns is not None and abs(by_tsc_ns / window.elapsed_ns - 1) > 0.01,
        _NO_COUNTER: window.smi_count is None,
        _OWN_SMIS: surplus is not None and surplus > edge,
        _LOST_SMIS: surplus is not None and surplus < -edge,
        _MISSED: missed and not by_timer,
        _TIMER_SLOW: missed and by_timer,
        _NOTHING_FIRED: loaded and window.fired == 0,
        _UNTIMED: loaded and Dose.of(window).smm_fraction is None,
        _REQUESTED: window.length_requested and bool(window.smm_ns),
        _DECLINED: window.stalls and bool(window.fired and window.change("stall_declined")),
        _STAGGERED: window.stalls and _is_staggered(window),
    }
    return [notice for notice, present in problems.items() if present]


def _is_staggered(window: Window) -> bool:
    spread_ns = window.at_end("stall_spread_max_ns")
    if not (spread_ns and window.fired and window.smm_ns):
        return False
    return spread_ns > window.smm_ns / window.fired / 2
