# SPDX-License-Identifier: MIT
"""The agent is a small static program that reads the SMI counter without the module."""

import base64
import gzip
from functools import cache
from pathlib import Path

from smiscope_core.model import Facts

FOLDER = Path(__file__).parent


@cache
def prelude() -> str:
    """Returns shell that defines `unpack_agent` and `$agent`; see agent.sh."""
    packed = base64.encodebytes(gzip.compress((FOLDER / "agent.bin").read_bytes(), mtime=0))
    return f"packed() {{ echo '{packed.decode()}'; }}\n{(FOLDER / 'agent.sh').read_text('utf-8')}"


def counter_options(facts: Facts) -> list[str]:
    """Returns the options that tell the agent how far to trust this machine's counter."""
    return ["--hardware"] if facts.platform == "hardware" else []
