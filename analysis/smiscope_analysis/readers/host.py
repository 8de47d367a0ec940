# SPDX-License-Identifier: MIT
"""Reads what a guest's host did in the guest's timed window, and puts it on the guest's clock."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from smiscope_analysis.readers.clocks import Clocks, Times, read_clocks
from smiscope_analysis.readers.injected import Injected, Spans, read_events
from smiscope_analysis.readers.pause_alignment import AlignedPauses, align_pauses
from smiscope_analysis.readers.run import OF_TRIAL, Run
from smiscope_core.model import SmiscopeError, Window
from smiscope_core.raw_files import RawFiles
from smiscope_core.store import StoredTrial


@dataclass(frozen=True, eq=False)
class Host:
    clocks: Clocks
    window: Window
    """This is the host's window, which encloses the guest's."""
    events: pd.DataFrame
    """These are the pauses that its driver raised and timed, in order, from `read_events`."""

    @property
    def unlisted_smis(self) -> int | None:
        """Returns how many SMIs its counter shows beyond `events`, such as the firmware's own."""
        if self.window.smi_count is None:
            return None
        return max(self.window.smi_count - int(self._smis().sum()), 0)

    def aligned(self, gaps_ns: tuple[Times, Times] | None = None) -> AlignedPauses:
        columns = (self.events[name].to_numpy(np.float64) for name in ("start_ns", "length_ns"))
        return align_pauses(self.clocks, next(columns), next(columns), gaps_ns)

    def over(self, guest: Window) -> Window:
        """Returns the dose in the guest's window. Pauses of unknown time count pro rata."""
        own, (begin_ns, end_ns) = self.window, self._ends(guest)
        pauses = self.aligned()
        inside = (pauses.start_ns >= begin_ns) & (pauses.start_ns < end_ns)
        ends_ns = np.clip(pauses.start_ns + pauses.length_ns, begin_ns, end_ns)
        paused_ns = (ends_ns - np.clip(pauses.start_ns, begin_ns, end_ns)).sum()
        share = min((end_ns - begin_ns) / own.elapsed_ns, 1)

        def with_rest(total: int | None, listed: float, listed_inside: float) -> int | None:
            return None if total is None else round(listed_inside + max(total - listed, 0) * share)

        return replace(
            own,
            elapsed_ns=guest.elapsed_ns,
            fired=with_rest(own.fired, len(inside), inside.sum()),
            smm_ns=with_rest(own.smm_ns, pauses.length_ns.sum(), paused_ns),
            smi_count=with_rest(own.smi_count, self._smis().sum(), self._smis()[inside].sum()),
        )

    def injected(self, ticks_tsc: Times | None = None) -> Injected:
        """Returns the pauses on the guest's TSC. No pause can hold one of the guest's ticks."""
        guest, gaps_ns = self.clocks.guest, None
        if ticks_tsc is not None:
            ticks_ns = guest.convert(ticks_tsc, "tsc")
            gaps_ns = ticks_ns[:-1], ticks_ns[1:]
        pauses = self.aligned(gaps_ns)
        start, end = (
            np.sort(guest.convert(times_ns, "raw_ns", "tsc").astype(np.int64))
            for times_ns in (pauses.start_ns, pauses.start_ns + pauses.length_ns)
        )
        is_smi, is_stall = ((self.events["label"] == w).to_numpy(bool) for w in ("smi", "stall"))
        lacking = len(start) < (self.window.fired or 0)
        anywhere = np.array([0, np.iinfo(np.int64).max])
        return Injected(
            smis=Spans(start[is_smi], end[is_smi]),
            stalls=Spans(start[is_stall], end[is_stall]),
            all_smis=self.unlisted_smis == 0,
            unlisted=Spans(anywhere[:lacking], anywhere[1:][:lacking]),
            is_stall=self.window.stalls,
            error_tsc=round(pauses.error_ns.max(initial=1) * guest.rate("tsc", "raw_ns")),
        )

    def _smis(self) -> Times:
        raised = self.events["smis"].fillna(1).where(self.events["label"] == "smi", 0)
        return raised.to_numpy(np.float64)

    def _ends(self, guest: Window) -> Times:
        """Returns the ends. The driver's status is on the raw clock, and its stand-in monotonic."""
        times_ns = [int(edge["now_ns"]) for edge in (guest.begin, guest.end)]
        return self.clocks.guest.convert(
            times_ns, "raw_ns" if "tsc" in guest.end else "monotonic_ns"
        )


def read_host(raw: RawFiles) -> Host:
    window = raw.window()
    if window is None:
        raise SmiscopeError("Its host's timed window is missing; restore it from a copy.")
    events = read_events(raw).dropna(subset=["start_ns", "length_ns"])
    return Host(read_clocks(raw), window, events[events["length_ns"] > 0].sort_values("start_ns"))


def host_of(stored: StoredTrial) -> Host | None:
    return read_host(stored.raw_of("injector")) if stored.injector else None


def dosed_window(run: Run, stored: StoredTrial) -> tuple[Window | None, float | None]:
    """Returns the workload's window with the injector's dose, and a guest's clock error in ns."""

    def read() -> tuple[Window | None, float | None]:
        own = stored.raw.window()
        host = host_of(stored) if own else None
        return (host.over(own), host.clocks.error_ns) if own and host else (own, None)

    return run.cached((OF_TRIAL, stored.trial.index, "window"), read)
