# SPDX-License-Identifier: MIT
"""Sealing, decomposing and the file of Checks, without a machine."""

import hmac
import struct

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st

from smiscope.cli import main
from smiscope.rimm.backend import key_for, key_path
from smiscope.rimm.channel import receipts
from smiscope.rimm.checks import CheckSpec, choose
from smiscope.rimm.kernel import Symbols
from smiscope.rimm.pieces import decompose, pack
from smiscope_core.model import US, SmiscopeError
from smiscope_core.rimm.sealing import MAX_TASKS, TaskStatus, open_results
from smiscope_core.rimm.tasks import CostModel

KEY = bytes(range(64))
TEXT = 0xFFFF_FFFF_8100_0000
SYMBOLS = Symbols(f"{TEXT:x} T _stext\n{TEXT + 64:x} t first\n{TEXT + 10**6:x} T _etext\n")
COSTS = CostModel(140, 30 * US, 120 * US)
FILE = """\
[[checks]]
name = "mine"
start = "first"
length = "4KiB"

[[triggers]]
after = "cr4"
when = "changed"
check = "mine"
"""


def results(sequence):
    iv = bytes(16)
    cipher = Cipher(algorithms.AES(KEY[:32]), modes.CBC(iv)).encryptor()
    message = (
        struct.pack("<QII", sequence, 3, 1) + iv + cipher.update(b"\1" + bytes(15) + b"d" * 32)
    )
    return message + hmac.digest(KEY[32:], message, "sha256")


def test_results_open_only_for_their_own_bin_and_key():
    assert open_results(KEY, 7, 1, results(7)) == [(TaskStatus.DONE, b"d" * 32)]
    assert open_results(KEY, 8, 1, results(7)) is None
    assert open_results(KEY[::-1], 7, 1, results(7)) is None


@given(st.integers(0, 111), st.integers(1, 255))
def test_no_changed_or_cut_result_opens(place, bits):
    changed = bytearray(results(7))
    changed[place] ^= bits
    assert open_results(KEY, 7, 1, bytes(changed)) is None
    assert open_results(KEY, 7, 1, results(7)[:place]) is None


@given(st.binary(max_size=400))
def test_any_stream_from_the_module_gives_receipts_within_it(stream):
    assert sum(80 + len(receipt.results) for receipt in receipts(stream)) <= len(stream)


@given(st.integers(1, 300_000), st.integers(60 * US, 3000 * US))
def test_every_byte_is_in_one_task_and_every_task_in_one_bin_that_fits(length, room_ns):
    checks = [
        CheckSpec(name="a", start="_stext", length=length),
        CheckSpec(name="b", register="cr0"),
    ]
    memory, register = (decompose(check, SYMBOLS, COSTS, room_ns) for check in checks)
    ends = [(p.order.address, p.order.address + p.order.length_bytes) for p in memory]
    assert [start for start, _ in ends] == [TEXT, *(end for _, end in ends[:-1])]
    assert ends[-1][1] == TEXT + length
    bins = list(pack(memory + register, room_ns))
    assert sorted(map(id, (p for one in bins for p in one))) == sorted(map(id, memory + register))
    assert all(sum(p.task.cost_ns for p in one) <= room_ns for one in bins)
    assert max(map(len, bins)) <= MAX_TASKS


def chosen(tmp_path, text, only=()):
    (tmp_path / "checks.toml").write_bytes(text.encode())
    return choose(tmp_path / "checks.toml", only, published=True)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n\r\n"),
        FILE.upper().replace("FIRST", "first"),
        "$ cat checks.toml\n" + FILE,
    ],
)
def test_checks_as_people_save_them(tmp_path, text):
    assert chosen(tmp_path, text) == chosen(tmp_path, FILE)


def test_triggers_put_a_check_after_what_it_waits_for(tmp_path):
    first, second = chosen(tmp_path, FILE).stages()
    assert set(second) == {"mine", "text", "idt"}
    assert {"cr0", "cr4", "idtr"} <= set(first)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("length", "lenght", 'did you mean "length"'),
        ('start = "first"', 'msr = "efer"', "does not read"),
        ('start = "first"', "", "give one of"),
        ('"4KiB"', '"2GiB"', "length"),
        ('"cr4"', '"cr5"', 'no Check "cr5"'),
        ('"cr4"', '"mine"', "in a circle"),
        ("[[checks]]", "[[checks]", "not TOML"),
    ],
)
def test_a_bad_file_names_the_fault(tmp_path, old, new, message):
    with pytest.raises(SmiscopeError, match=message):
        chosen(tmp_path, FILE.replace(old, new))


def test_a_key_is_for_one_boot_and_one_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert key_for("a") == key_for("a") != key_for("../b")
    assert key_path("a").stat().st_mode & 0o077 == 0
    assert len(list(key_path("a").parent.iterdir())) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--bin 2ms --period 1ms", "lengthen the period"),
        ("--only txt", 'did you mean "text"'),
        ("--watch 3600s", "at most 200,000 Bins"),
    ],
)
def test_check_refuses_before_it_boots(tmp_path, words, message):
    result = CliRunner().invoke(main, ["rimm", "check", *words.split(), "--out", f"{tmp_path}/r"])
    assert message in result.stderr
    assert not (tmp_path / "r").exists()
