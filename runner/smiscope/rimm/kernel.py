# SPDX-License-Identifier: MIT
"""Reads the monitored kernel's symbols and bytes, as that kernel reports them."""

import struct
from bisect import bisect_right
from collections.abc import Iterable

from smiscope.session import Session
from smiscope.targets import Shell
from smiscope_core.model import SmiscopeError

_DD = "dd bs=1M iflag=skip_bytes,count_bytes status=none if={path} skip={skip} count={count}"
_PROGRAM_HEADER = struct.Struct("<I4xQQ8xQ16x")
_KERNEL_MAP = 0xFFFF_FFFF_8000_0000
"""This is Linux's __START_KERNEL_map, above which its image and modules lie."""


class Symbols:
    def __init__(self, listing: str) -> None:
        """Parses lines of /proc/kallsyms."""
        lines = (line.split() for line in listing.splitlines())
        found = sorted((int(fields[0], 16), fields[2]) for fields in lines if len(fields) > 2)
        self.addresses = {name: address for address, name in reversed(found)}
        self._starts = [address for address, _ in found]
        self._names = [name for _, name in found]

    def name_of(self, address: int) -> str | None:
        """Returns the last symbol at or before the address."""
        place = bisect_right(self._starts, address)
        return self._names[place - 1] if place else None

    def relative(self, address: int) -> str:
        """Writes an address in the kernel from `_stext`, so as to hide where Linux was loaded."""
        if address < _KERNEL_MAP:
            return hex(address)
        return f"_stext{address - self.text.start:+#x}"

    def next_after(self, address: int) -> int:
        return self._starts[min(bisect_right(self._starts, address), len(self._starts) - 1)]

    @property
    def text(self) -> range:
        return range(self.addresses["_stext"], self.addresses["_etext"])


def read_symbols(shell: Shell, *, only_text: bool = False) -> Symbols:
    wanted = "grep -m 2 -E ' _[se]text$'" if only_text else "grep -v ' __pfx_'"
    symbols = Symbols(shell.run(f"LC_ALL=C {wanted} /proc/kallsyms", check=False).text)
    if not (symbols.addresses.get("_stext") and symbols.addresses.get("_etext")):
        raise SmiscopeError(
            f"{shell.name} hides its kernel's addresses. It needs CONFIG_KALLSYMS, and "
            "`sysctl kernel.kptr_restrict=1` or 0."
        )
    return symbols


def read_features(shell: Shell) -> set[str]:
    """Returns which of `kvm_intel` and `fred` the kernel uses. They rule out some Checks."""
    script = """[ ! -d /sys/module/kvm_intel ] || echo kvm_intel
    grep -m 1 ^flags /proc/cpuinfo | grep -ow fred"""
    return set(shell.run(script, check=False).text.split())


class KernelCopy:
    """Keeps a copy of kernel memory on the machine, to compare with how it is later.

    Neither is to be believed until its hash equals the Inspector's.
    """

    def __init__(self, session: Session, ranges: Iterable[range]) -> None:
        self._shell, self._folder = session.shell, session.work
        head = session.shell.run("head -c 64K /proc/kcore", check=False).stdout
        self._segments = list(_segments(head))
        self._kept = [one for one in dict.fromkeys(ranges) if self._live(one)]
        copies = (f"{self._live(one)} > {self._path(one)}" for one in self._kept)
        session.shell.run("\n".join([":", *copies]), check=False)

    def then_and_now(self, piece: range) -> tuple[bytes, bytes] | None:
        whole = next(
            (k for k in self._kept if k.start <= piece.start and piece.stop <= k.stop), None
        )
        if whole is None:
            return None
        then = _DD.format(path=self._path(whole), skip=piece.start - whole.start, count=len(piece))
        both = self._shell.run(f"{then}; {self._live(piece)}", check=False).stdout
        return both[: len(piece)], both[len(piece) :]

    def _path(self, whole: range) -> str:
        return f"{self._folder}/kernel-{whole.start:x}-{whole.stop:x}"

    def _live(self, piece: range) -> str | None:
        for offset, start, size in self._segments:
            if start <= piece.start and piece.stop <= start + size:
                skip = offset + piece.start - start
                return _DD.format(path="/proc/kcore", skip=skip, count=len(piece))
        return None


def _segments(head: bytes) -> Iterable[tuple[int, int, int]]:
    """Yields each loaded segment's offset in the file, address and size."""
    first, count = int.from_bytes(head[32:40], "little"), int.from_bytes(head[56:58], "little")
    table = head[first : first + count * _PROGRAM_HEADER.size]
    headers = _PROGRAM_HEADER.iter_unpack(table[: len(table) - len(table) % _PROGRAM_HEADER.size])
    return ((offset, start, size) for kind, offset, start, size in headers if kind == 1)
