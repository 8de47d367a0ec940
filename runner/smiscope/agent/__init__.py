# SPDX-License-Identifier: MIT
"""The agent: a small static program that reads the SMI counter on a target, without the module."""

import base64
import gzip
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from smiscope_core.model import Facts

FOLDER = Path(__file__).parent
COUNTERS: Mapping[str, str] = {
    "msr": "the msr device",
    "perf": "perf's SMI event",
    "perf-own": "perf's SMI event, only while the spinner ran",
}
"""By the agent's names for them."""


def prelude(facts: Facts) -> str:
    """Shell that defines `unpack_agent`, `$agent` and `perf_event`; see agent.sh."""
    return f"on_hardware={int(facts.platform == 'hardware')}\n{_definitions()}"


def no_counter(kind: str, *, as_root: bool) -> str:
    """Why the agent's counter of that kind is not trusted, and the fix."""
    if kind in COUNTERS:
        return f"{COUNTERS[kind]} only ever read 0, as an unimplemented counter does."
    if not as_root:
        return "this user may read no counter. Use root, or `sysctl kernel.perf_event_paranoid=0`."
    return (
        "neither the msr device nor perf gives an SMI counter here; Intel has one from Nehalem, "
        "AMD from Zen 2. On Intel, try `modprobe msr`."
    )


@cache
def _definitions() -> str:
    packed = base64.b64encode(gzip.compress((FOLDER / "agent.bin").read_bytes(), mtime=0))
    return f"packed() {{ echo {packed.decode()}; }}\n{(FOLDER / 'agent.sh').read_text('utf-8')}"
