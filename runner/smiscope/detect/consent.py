# SPDX-License-Identifier: MIT
"""Gets the user's consent to what `detect` would do to a machine's kernel."""

from smiscope.detect.request import Request
from smiscope.session import Permits, Session, authorise
from smiscope_core.model import SECOND

NOT_AGREED = "changes to the kernel were not agreed. --yes allows them."
_DETECTOR = (
    "  load the module smidriver, which taints the kernel until the next boot, and keep a CPU "
    "busy with interrupts off for up to {window_ms:g} ms at a time"
)
_KPROBES = "  set kprobes on the kernel's calls to the firmware, to name the causes of SMIs"
_MSR = "  load the module msr, if nothing else gives the SMI counter"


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
    if request.count_only:
        return msr
    window_ms = request.window_at(session.facts) / 1e6
    changes = [] if request.without_module else [_DETECTOR.format(window_ms=window_ms), *msr]
    return changes if request.no_causes or session.machine.host else [*changes, _KPROBES]
