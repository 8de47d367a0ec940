# SPDX-License-Identifier: MIT
"""Instruments that record beside the workload. Each is a module with `prepare(session)`."""

from importlib import import_module
from typing import cast

from smiscope.probes.base import Instrument
from smiscope.session import Session

PROBES = ("ticks", "ticks-ftrace", "turbostat", "accounting", "drift")


def prepare_probe(name: str, session: Session) -> Instrument:
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    return cast("Instrument", module.prepare(session))
