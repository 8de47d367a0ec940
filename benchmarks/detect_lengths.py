# SPDX-License-Identifier: MIT
"""Counts the chipset's SMIs that each detector records, down to the shortest that the VM raises.

Exits with 1 if the module records under 99% of any length, or the spinner under 95%.
"""

import sys
import tempfile
from pathlib import Path

from smiscope.detect import Request, Supervisor, create_run, measure
from smiscope.session import Permits
from smiscope.targets import Machine, connect, parse_targets
from smiscope_analysis import load
from smiscope_analysis.report.sections.detect import answers
from smiscope_core.model import SECOND, Periodic

CASES = [(False, ""), (False, "6us"), (False, "226us"), (True, ""), (True, "226us")]
"""Each case says whether the module is left out, and what the handler adds to each SMI."""


def records_enough(machine: Machine, without_module: bool, added: str) -> bool:
    args = "generator=chipset period=1.5ms" + (f" duration={added}" if added else "")
    request = Request(6 * SECOND, inject=Periodic.from_args(args), without_module=without_module)
    with tempfile.TemporaryDirectory() as folder:
        store = create_run(Path(folder, "run"), request, [machine.name])
        measure(machine, store, store.trials()[0], request, Supervisor(Permits(lambda *_: None)))
        found = answers(load(store.folder))[0].summary
    share = (found.smi_gaps or 0) / (found.smi_count or 1)
    print(
        f"{found.method}: {found.smi_gaps} of {found.smi_count} ({share:.1%}); median "
        f"{found.p50_us} us, 99% {found.p99_us} us, longest {found.max_us} us"
    )
    return share >= (0.95 if without_module else 0.99)


if __name__ == "__main__":
    with connect(parse_targets(["vm"])[0], print) as guest:
        sys.exit(False in [records_enough(guest, *case) for case in CASES])
