# SPDX-License-Identifier: MIT
"""Seeded writes that the driver must refuse."""

import random

GOOD = {"generator": "delay", "period": "10ms", "duration": "1ms", "burst": "2", "timeout": "9s"}
NOT_NUMBERS = ["", "-1", "1e3", "0x", "1,5", "nan", "9" * 30, "%s%n", "1..2", ".", "\u00b5", "1=2"]
NOT_TIMES = [*NOT_NUMBERS, "5", "ms", "-1ms", "1.2.3s", "0s", "1 ms", "1mss", f"{2**64 + 10**7}ns"]
BAD = {
    "generator": ["", "dela", "delays", "0", "blackbox", "chipset"],
    "period": [*NOT_TIMES, "2ms", "50us", "31622401s"],
    "duration": [*NOT_TIMES, "999ns", "4.6ms", "3s", "65s"],
    "burst": [*NOT_NUMBERS, "0", "9", "1001", "1.5", str(2**32 + 1)],
    "timeout": NOT_TIMES,
    "code": [*NOT_NUMBERS, "0", "256"],
    "timing": ["", "fix", "poisson"],
    "seed": [*NOT_NUMBERS, str(2**32)],
    "phase": [*NOT_NUMBERS, "10ms", "1s"],
}


def bad_settings(rng):
    """Good SETTINGS with one thing wrong."""
    fields, extra = dict(GOOD), []
    fault = rng.randrange(8)
    if fault < 4:
        key = rng.choice(list(BAD))
        fields[key] = rng.choice(BAD[key])
    elif fault == 4:
        del fields[rng.choice(["generator", "period", "duration"])]
    elif fault == 5:
        extra = ["=".join(rng.choice(list(GOOD.items()))).encode()]
    elif fault == 6:
        extra = [b"\xff" + rng.randbytes(rng.randrange(80))]
    else:
        extra = [rng.choice([b"=", b"x" * 400, b"y" * 600, b"\0", b"stop"])]
    words = [f"{key}={value}".encode() for key, value in fields.items()] + extra
    rng.shuffle(words)
    return b" ".join(words)


def bad_trace(rng):
    """A good list with one thing wrong, which is found by the time that it ends."""
    lines = [f"{10 * n}ms {rng.randrange(30, 3000)}us".encode() for n in range(1, 9)]
    faults = [
        f"50ms {rng.choice([*NOT_TIMES, '3s'])}".encode(),
        b"\xff" + rng.randbytes(rng.randrange(80)),
        *(b"x" * 200, b"50ms\0 1ms", b"0s 1ms", b"loop 5ms", b"loop"),
    ]
    lines.insert(rng.randrange(1, 9), rng.choice(faults))
    return b"\n".join([*lines, b"loop 1s\n"])


def bad_writes(count, seed):
    """Pairs of a file under /proc/smidriver and what to write to it."""
    rng = random.Random(seed)
    for _ in range(count):
        kind = rng.randrange(12)
        if kind == 0:
            yield "rate", rng.choice([*NOT_NUMBERS[1:], "10001", "0.0001", "1 2", "\n"]).encode()
        elif kind == 1:
            verb = rng.choice([b"stop", b"once", b"go", b"\n"])
            yield "control", verb + b" \x01" + rng.randbytes(rng.randrange(40))
        elif kind < 4:
            yield "trace", bad_trace(rng)
        else:
            yield "control", b"start " + bad_settings(rng)
