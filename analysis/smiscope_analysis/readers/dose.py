# SPDX-License-Identifier: MIT
"""Reads the pauses that a machine took in a trial's window, and checks them against the plan."""

from dataclasses import dataclass
from typing import Self

from smiscope_core.model import SECOND, Load, Notice, SmiscopeError, Window

_EDGE = 1
"""An SMI that falls while the status is being read may be in one count and not in the other."""
_MIN_DELIVERED = 0.9
"""A load of which less than this share was delivered proves nothing about the planned one."""

_OWN_SMIS = Notice(
    "foreign-smis",
    "The hardware counter shows SMIs that smiscope did not raise. They are in smi_count, but "
    "their time is unknown.",
    "Measure them with `smiscope detect`.",
)
_LOST_SMIS = Notice(
    "smis-not-raised",
    "The hardware counter rose by less than the driver fired, so some writes raised no SMI.",
    "Run the plan `validate` on this machine before relying on the dose.",
)
_NO_COUNTER = Notice(
    "no-smi-counter",
    "No SMI counter can be read, so the number of SMIs rests on the driver alone and leaves out "
    "the firmware's own.",
    "`smiscope doctor` says why.",
)
_MISSED = Notice(
    "periods-missed",
    "The driver missed periods, so the load was lighter than planned. The dose shown is the "
    "measured one.",
    "Lengthen the period or shorten the duration.",
)
_TIMER_SLOW = Notice(
    "periods-missed",
    "The chipset's timer raised fewer SMIs than its period gives, so the load was lighter than "
    "planned. The dose shown is the measured one.",
    "That is usual on silicon, where the timer starts again only after each SMI. For an exact "
    "rate, use the generator `delay` or `blackbox`.",
)
_NOTHING_FIRED = Notice(
    "no-pause-in-window",
    "No injected pause fell inside the timed window.",
    "Let the workload run for several periods, or shorten the period.",
)
_UNTIMED = Notice(
    "smm-time-unknown",
    "The length of the injected SMIs is unknown, and with it the time in SMM.",
    "Measure it with `smiscope detect --inject`.",
)
_REQUESTED = Notice(
    "smm-time-estimated",
    "The time in SMM is the count of SMIs times their requested length, not a measurement. It "
    "leaves out entering and leaving SMM and the firmware's own work, so it is too low, and a "
    "workload seems to lose more than its dose.",
    "Measure the whole length with `smiscope detect --inject`.",
)
_DECLINED = Notice(
    "stalls-missed",
    "Some CPUs missed stalls, as they had not yet begun the one before. The dose shown is CPU 0's.",
    "Lengthen the period, and look for what keeps interrupts off on the other CPUs.",
)
_STAGGERED = Notice(
    "stalls-out-of-step",
    "Reaching every CPU took over half of a stall's length at times, so the CPUs did not stand "
    "still together as they do in an SMI.",
    "Lengthen the duration, or use a generator that raises SMIs.",
)
_CLOCKS_DIFFER = Notice(
    "clocks-disagree",
    "The kernel's clock and the TSC differ by over 1% on the length of the timed window. If the "
    "kernel lost time in the pauses, rates are too high and elapsed times too short.",
    "Use the clocksource tsc; the plan `drift` shows what another one loses.",
)


@dataclass(frozen=True)
class Dose:
    """A dose is what a machine took inside one timed window. None stands for unknown."""

    elapsed_s: float | None = None
    smi_count: int | None = None
    """This is the hardware counter's count or, without a counter, the driver's."""
    fired: int | None = None
    """This counts the driver's pauses, which are SMIs or stalls."""
    smm_fraction: float | None = None
    """This is the share of the window that those pauses took."""
    edge_error_ns: float | None = None
    """In a guest, each end of the window may be this far from its place on the host's clock."""
    own_smis: int | None = None
    """This counts the SMIs that the driver did not raise. Their time is unknown."""
    sampled_fraction: float | None = None
    """This is the estimate of the probe `smis`, for all SMIs."""

    @property
    def known_fraction(self) -> float | None:
        """Returns `smm_fraction`, unless its 0 would hide the machine's own SMIs."""
        return self.sampled_fraction if self.own_smis and not self.fired else self.smm_fraction

    @classmethod
    def of(cls, window: Window | None, edge_error_ns: float | None = None) -> Self:
        if window is None:
            return cls()
        count = window.smi_count
        if count is None and window.armed and not window.stalls:
            count = window.fired
        untimed = bool(window.fired) and not window.smm_ns
        fraction = None if untimed else window.smm_fraction
        surplus = _surplus(window)
        own = None if surplus is None else max(surplus, 0)
        return cls(window.elapsed_ns / SECOND, count, window.fired, fraction, edge_error_ns, own)


def _surplus(window: Window) -> int | None:
    """Returns by how many SMIs the counter is ahead of the driver."""
    raised = 0 if window.stalls else window.fired
    if window.smi_count is None or raised is None:
        return None
    surplus = window.smi_count - raised
    return 0 if raised and abs(surplus) <= _EDGE else surplus


def _undelivered(window: Window, load: Load) -> Notice | None:
    """Returns why the window's dose was clearly lighter than the load, if it was."""
    fired, missed = window.fired or 0, window.change("missed") if window.armed else 0
    min_pauses = load.min_pauses(window.elapsed_ns)
    if fired < _MIN_DELIVERED * min_pauses:
        return _not_delivered(f"{fired:,} pauses came where at least {min_pauses:,} were due")
    if skipped := skipped_periods(fired, missed or 0):
        return skipped
    if (surplus := _surplus(window)) and -surplus > (1 - _MIN_DELIVERED) * fired:
        return _not_delivered(f"the counter shows {window.smi_count:,} of {fired:,} SMIs")
    asked_ns = (load.pause_ns or 0) * (fired - _EDGE) if load.generator != "integrity" else 0
    if window.smm_ns and window.smm_ns < _MIN_DELIVERED * asked_ns:
        return _not_delivered("the pauses were shorter than planned")
    return None


def require_sham_fired(window: Window | None, sham: Load) -> None:
    """Raises SmiscopeError if a sham fired too seldom to show the generator's share."""
    fired = (window.change("sham_fired") or 0) if window and window.armed else 0
    if window and fired < _MIN_DELIVERED * (due := sham.min_pauses(window.elapsed_ns)):
        raise SmiscopeError(f"The sham fired {fired:,} times where at least {due:,} were due.")


def skipped_periods(fired: int, missed: int) -> Notice | None:
    """Returns a warning if the driver left out much of its load."""
    if missed <= max(_EDGE, (1 - _MIN_DELIVERED) * (fired + missed)):
        return None
    return _not_delivered(f"the driver missed {missed:,} of {fired + missed:,} periods")


def _not_delivered(why: str) -> Notice:
    return Notice(
        "load-not-delivered",
        f"The load was not delivered: {why}.",
        "Choose a load that the machine can take; the plan `validate` shows which.",
        blocks_pass=True,
    )


def check(window: Window, load: Load | None) -> list[Notice]:
    """Sets the driver's account against the counter, and against the load that was planned."""
    loaded = load is not None
    surplus = _surplus(window) or 0
    by_tsc_ns = window.tsc_elapsed_ns
    missed = window.armed and bool(window.change("missed"))
    by_timer = window.end.get("generator") == "chipset"
    problems = {
        _CLOCKS_DIFFER: by_tsc_ns is not None and abs(by_tsc_ns / window.elapsed_ns - 1) > 0.01,
        _NO_COUNTER: window.smi_count is None,
        _OWN_SMIS: surplus > 0,
        _LOST_SMIS: surplus < 0,
        _MISSED: missed and not by_timer,
        _TIMER_SLOW: missed and by_timer,
        _NOTHING_FIRED: loaded and window.fired == 0,
        _UNTIMED: loaded and Dose.of(window).smm_fraction is None,
        _REQUESTED: window.length_requested and bool(window.smm_ns),
        _DECLINED: window.stalls and bool(window.fired and window.change("stall_declined")),
        _STAGGERED: window.stalls and _is_staggered(window),
    }
    shortfall = _undelivered(window, load) if load and window.fired else None
    return [*filter(None, [shortfall]), *(n for n, present in problems.items() if present)]


def _is_staggered(window: Window) -> bool:
    spread_ns = window.at_end("stall_spread_max_ns")
    if not (spread_ns and window.fired and window.smm_ns):
        return False
    return spread_ns > window.smm_ns / window.fired / 2
