# SPDX-License-Identifier: MIT
"""These are the metrics of imported logs that no other measure reads."""

from smiscope_analysis.readers.imports.files import FORMATS
from smiscope_analysis.readers.imports.runs import log_text, tool_of
from smiscope_analysis.readers.run import Run
from smiscope_core.model import Reading
from smiscope_core.store import StoredTrial


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    parser = FORMATS.get(tool_of(run, stored) or "")
    return parser.parse(log_text(stored)) if parser and parser.origin == "imported" else None
