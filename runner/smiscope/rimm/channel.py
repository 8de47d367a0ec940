# SPDX-License-Identifier: MIT
"""The Host Communications Manager has the module carry sealed messages to the Inspector."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smiscope.session import Session
from smiscope.session.driver import CONTROL, STATUS, lease_script, start_script
from smiscope.session.guard import RELEASE_GUARD
from smiscope.targets.shell import QUIET_S
from smiscope_core.model import Periodic, SmiscopeError, last_lines
from smiscope_core.model.rimm import STEPS

BINS = "/proc/smidriver/bins"
MAX_BINS = 200_000
"""This many can be uploaded at a time, as the module takes 64 MiB."""
_RECEIPT = struct.Struct(f"<IIQ{len(STEPS)}Q")


@dataclass(frozen=True)
class Receipt:
    """This is what the module says of one Bin. Only `results` is sealed."""

    status: int
    length_ns: int
    steps_ns: tuple[int, ...]
    results: bytes


def framed(messages: Sequence[bytes]) -> bytes:
    if len(messages) > MAX_BINS:
        raise SmiscopeError(
            f"That takes {len(messages):,} Bins at a time, and the limit is {MAX_BINS:,}. "
            "Lengthen the period or shorten the measurement."
        )
    return b"".join(len(message).to_bytes(4, "little") + message for message in messages)


def receipts(stream: bytes) -> Iterator[Receipt]:
    """Parses the receipts. A stream that breaks off gives the whole ones before that."""
    at = 0
    while at + _RECEIPT.size <= len(stream):
        status, size, length_ns, *steps_ns = _RECEIPT.unpack_from(stream, at)
        at += _RECEIPT.size + size
        if at <= len(stream):
            yield Receipt(status, length_ns, tuple(steps_ns), stream[at - size : at])


def carry(
    session: Session, messages: Sequence[bytes], pace: Periodic, meanwhile: str | None = None
) -> list[Receipt]:
    """Raises one SMI for each message, at the load's pace.

    `meanwhile` is shell that releases the guard, and whose end stops the SMIs early.
    """
    seconds = (len(messages) + 1) / pace.rate_hz
    step_s = min(max(seconds / 4, 0.01), 1)
    until = f"{meanwhile}\necho stop > {CONTROL}" if meanwhile else RELEASE_GUARD
    script = f"""cat > {BINS} || exit
{start_script(pace, 3 * seconds)}
{lease_script("load")}
{until}
while read -r _ state < {STATUS} && [ "$state" != stopped ]; do sleep {step_s:.3f}; done
cat {BINS}"""
    quiet_s, private = QUIET_S + 3 * seconds, bool(meanwhile)
    done = session.shell.run(
        script, framed(messages), private=private, check=False, quiet_s=quiet_s
    )
    if done.status:
        raise SmiscopeError(f"{session.machine.name} took no Bins: {last_lines(done.stderr, 3)}")
    return list(receipts(done.stdout))
