# SPDX-License-Identifier: MIT
"""What the runner and the analysis both say of a guest and its host."""

from smiscope_core.model.metrics import Notice


def elsewhere(guest: str, host: str, evidence: str) -> Notice:
    return Notice(
        "guest-on-another-host",
        f"{guest} shows none of the long pauses of {host}: {evidence}. It is probably on another "
        "host, and then did not take these SMIs.",
        "Give its own host as --injector.",
    )
