# SPDX-License-Identifier: MIT
"""The driver's files that touch no hardware, compiled for this process."""

import ctypes
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
DRIVER = ROOT / "smi-driver"
HOST = ROOT / "tests/driver/host"
SOURCES = (
    *("parse", "settings", "schedule", "trace", "replay"),
    *("chipset_ids", "chipset_regs", "chipset_watch"),
)
HEADERS = ("bitops", "bits", "ctype", "kernel", "math64", "string", "time64", "types", "uaccess")


class Logic:
    """Calls the functions of the harnesses in host/. Numbers go in as 64 bits."""

    def __init__(self, folder):
        (folder / "linux").mkdir()
        for header in HEADERS:
            (folder / f"linux/{header}.h").touch()
        flags = ["-shared", "-fPIC", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
        includes = ["-include", HOST / "kernel.h", "-I", folder, "-I", DRIVER]
        files = [
            HOST / "harness.c",
            HOST / "trace_harness.c",
            *(DRIVER / f"{name}.c" for name in SOURCES),
        ]
        subprocess.run(["cc", *flags, *includes, *files, "-o", folder / "logic.so"], check=True)
        self._library = ctypes.CDLL(str(folder / "logic.so"))
        for name in ("last_error", "formatted", "poll_timer", "trace_error"):
            getattr(self._library, name).restype = ctypes.c_char_p
        for name in ("play", "next_poll_ns", "fired", "missed", "poll_sham", "sham_fired"):
            getattr(self._library, name).restype = ctypes.c_uint64

    def __getattr__(self, name):
        def call(*arguments):
            wide = (ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments)
            result = getattr(self._library, name)(*wide)
            return result.decode() if isinstance(result, bytes) else result

        return call

    def read(self, words, once=False, max_duration_ns=2 * 10**9, max_share=90):
        """Parses SETTINGS. Returns 0 or a positive errno."""
        data = words if isinstance(words, bytes) else words.encode()
        return -self.parse(data, len(data), once, max_duration_ns, max_share)

    def starts(self, count, length_ns, latency_ns=0, wall_ns=0):
        """When the SMIs of the last settings would start, and how many periods are missed."""
        starts_ns = (ctypes.c_uint64 * count)()
        missed = self.play(starts_ns, count, length_ns, latency_ns, wall_ns)
        return list(starts_ns), missed

    def take_trace(self, text, max_duration_ns=2 * 10**9, max_share=90):
        """Returns 0 or a positive errno."""
        lines = ctypes.create_string_buffer(text.encode())
        return -self.read_trace(lines, max_duration_ns, max_share)

    def replay(
        self, until_ns, offset_ns=0, believed_ns=0, overhead_ns=0, latency_ns=0, stall_spread_ns=0
    ):
        """The starts and lengths that the last trace gives, and the counts of those left out."""
        pauses, counts = (ctypes.c_uint64 * 200_000)(), (ctypes.c_uint64 * 3)()
        times = until_ns, offset_ns, believed_ns, overhead_ns, latency_ns, stall_spread_ns
        filled = self.play_trace(pauses, len(pauses), counts, *times)
        played = list(zip(pauses[0:filled:2], pauses[1:filled:2], strict=True))
        return played, dict(zip(("too_short", "too_close", "missed"), counts, strict=True))
