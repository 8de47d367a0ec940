# SPDX-License-Identifier: MIT
"""Records each thread's CPU time three ways: by ticks, by the scheduler and by the TSC."""

from smiscope.probes._systemtap import staprun_command
from smiscope.probes.base import Instrument, recorder
from smiscope.session import Session
from smiscope_core.model import MachineLost, SmiscopeError


def prepare(session: Session) -> Instrument:
    try:
        command = staprun_command(session, "accounting", "accounting.txt")
    except MachineLost:
        raise
    except SmiscopeError as error:
        raise SmiscopeError(
            f"The probe accounting needs SystemTap, but {error}. Install a SystemTap that "
            "supports this kernel, or take the probe out of the plan."
        ) from error
    return recorder("accounting", command)
