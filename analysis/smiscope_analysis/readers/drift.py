# SPDX-License-Identifier: MIT
"""Reads the system clock against the RTC, as the probe `drift` recorded them."""

from dataclasses import dataclass

from smiscope_core.model import MS, SECOND, SmiscopeError, parse_status
from smiscope_core.raw_files import RawFiles

DRIFT_FILE = "drift.txt"
MAX_CLOCK_DRIFT = 600e-6
"""Two sound clocks can drift so far: NTP slews by up to 500 ppm, and a crystal errs by 100."""
_MAX_TICK_NS = 10 * MS


@dataclass(frozen=True)
class Drift:
    reference_ns: int
    """This is the time that passed, by the RTC."""
    gained_ns: int
    """The system clock gained this much. It is negative if the clock lost time."""
    uncertainty_ns: int
    stepped: bool

    @property
    def error_ns(self) -> float:
        """Returns the part of the drift, either way, that a sound clock cannot account for."""
        allowed_ns = self.uncertainty_ns + self.reference_ns * MAX_CLOCK_DRIFT
        return max(abs(self.gained_ns) - allowed_ns, 0)


def read_drift(raw: RawFiles) -> Drift:
    stamps = parse_status(raw.text(DRIFT_FILE))
    try:
        rtc_s, before_ns, after_ns, offset_ns = zip(
            *(map(int, stamps[key].split()) for key in ("begin", "end")), strict=True
        )
    except (LookupError, ValueError) as error:
        raise SmiscopeError(
            f"{DRIFT_FILE} lacks a reading of the RTC; repeat the trial."
        ) from error
    reference_ns = (rtc_s[1] - rtc_s[0]) * SECOND
    system_ns = (before_ns[1] + after_ns[1] - before_ns[0] - after_ns[0]) // 2
    uncertainty_ns = (sum(after_ns) - sum(before_ns)) // 2
    if "jiffies" in raw.text("outcome.txt"):  # As the clocksource, it moves a tick at a time.
        uncertainty_ns += _MAX_TICK_NS
    return Drift(reference_ns, system_ns - reference_ns, uncertainty_ns, len(set(offset_ns)) > 1)
