# SPDX-License-Identifier: MIT
"""Encodes the Inspector's messages, as firmware/RimmPkg/InspectorSmm/Inspector.h defines them."""

import hmac
import secrets
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

KEY_BYTES = 64
"""The key for AES comes first, and then that for HMAC."""
MAX_TASKS = 32
SAMPLE_BYTES = 1024
REGISTERS = ("cr0", "cr3", "cr4", "idtr", "gdtr")
MSRS = {
    "apic_base": 0x1B,
    "sysenter_cs": 0x174,
    "sysenter_eip": 0x176,
    "pat": 0x277,
    "star": 0xC000_0081,
    "lstar": 0xC000_0082,
    "cstar": 0xC000_0083,
    "fmask": 0xC000_0084,
}

_HEADER, _ORDER, _RESULT = map(struct.Struct, ("<QII16s", "<HHIQQ8x", "<I12x32s"))
_KEY, _BIN, _RESULTS = 1, 2, 3
_TAG_BYTES = 32

Command = IntEnum("Command", "VIRTUAL PHYSICAL REGISTER TABLE MSR")
BinStatus = IntEnum("BinStatus", "SERVED MALFORMED WITHOUT_KEY FORGED REPLAYED SECOND_KEY")
TaskStatus = IntEnum("TaskStatus", "DONE INVALID UNMAPPED FORBIDDEN OUT_OF_TIME")


class Order(NamedTuple):
    """This is a Task as it is sent."""

    command: int
    operand: int
    length_bytes: int
    address: int
    seed: int = 0


class Answer(NamedTuple):
    """This is a Task's Result."""

    status: TaskStatus
    digest: bytes


def key_message(key: bytes) -> bytes:
    return _HEADER.pack(0, _KEY, 0, bytes(16)) + key


def seal_bin(key: bytes, sequence: int, orders: Sequence[Order]) -> bytes:
    iv, plain = secrets.token_bytes(16), b"".join(_ORDER.pack(*order) for order in orders)
    message = _HEADER.pack(sequence, _BIN, len(orders), iv)
    message += _aes(key, iv).encryptor().update(plain)
    return message + _tag(key, message)


def open_results(key: bytes, sequence: int, count: int, sealed: bytes) -> list[Answer] | None:
    """Returns the Results, or None unless the Inspector made them for this very Bin."""
    message, tag = sealed[:-_TAG_BYTES], sealed[-_TAG_BYTES:]
    whole = len(message) == _HEADER.size + count * _RESULT.size
    if not (whole and hmac.compare_digest(tag, _tag(key, message))):
        return None
    *header, iv = _HEADER.unpack_from(message)
    if header != [sequence, _RESULTS, count]:
        return None
    plain = _aes(key, iv).decryptor().update(message[_HEADER.size :])
    return [Answer(TaskStatus(status), digest) for status, digest in _RESULT.iter_unpack(plain)]


def _aes(key: bytes, iv: bytes) -> "Cipher[modes.CBC]":
    # Imported only now: every run imports this module, perhaps on the machine that it measures.
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    return Cipher(algorithms.AES256(key[:32]), modes.CBC(iv))


def _tag(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key[32:], message, "sha256")
