# SPDX-License-Identifier: MIT
"""A load is the pauses that the driver is asked for. It is validated before any machine is used."""

from collections.abc import Container

from smiscope_core.model.load.mix import Mix
from smiscope_core.model.load.periodic import (
    CHIPSET_PERIODS_NS,
    HARMLESS_CODES,
    MAX_PAUSE_NS,
    MAX_SHARE_PERCENT,
    Lower,
    Periodic,
    parse_code,
)
from smiscope_core.model.load.replay import Replay

__all__ = [
    "CHIPSET_PERIODS_NS",
    "HARMLESS_CODES",
    "MAX_PAUSE_NS",
    "MAX_SHARE_PERCENT",
    "Load",
    "Lower",
    "Mix",
    "Periodic",
    "Replay",
    "kind_of",
    "parse_code",
]

Load = Periodic | Replay
"""All kinds of load have the same properties and methods, which Periodic documents."""


def kind_of(keys: Container[str]) -> type[Load]:
    """Returns the kind of load that is written with these keys."""
    return Replay if "trace" in keys else Periodic
