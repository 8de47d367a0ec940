# SPDX-License-Identifier: MIT
"""The journal holds what the sampler saw, and never passes off lost time as free of SMIs."""

import errno
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from smiscope.monitor import journal as writing
from smiscope.monitor.journal import Journal, JournalWriter
from smiscope.monitor.samples import batches
from smiscope_analysis.readers.journal import is_journal, read_journal
from smiscope_analysis.readers.sample_log import parse_sample_log
from smiscope_core import journal as layout
from smiscope_core.model import MS, SECOND, SmiscopeError
from support.sampler_output import OFFSET_NS, STARTED_NS, output, totals, windows, write_journal


def test_a_piece_reads_as_the_samplers_own_output_does(tmp_path):
    assert not is_journal(tmp_path)
    write_journal(tmp_path, output(10))
    assert is_journal(tmp_path)
    (target,) = read_journal(tmp_path)
    (piece,) = target.pieces
    assert (target.name, target.platform) == ("local", "hardware")
    assert piece.first_unix_ns == OFFSET_NS + STARTED_NS == piece.last_unix_ns - 10 * SECOND
    log, direct = piece.read(), parse_sample_log("\n".join([*output(10), ""]).encode())
    assert log.windows.equals(direct.windows)
    apart = dict.fromkeys(("windows", "smi_max_ns", "other_max_ns"))
    assert vars(log) | apart == vars(direct) | apart


def test_a_length_that_the_sampler_took_back_is_not_read(tmp_path):
    write_journal(tmp_path, output(2, lambda second: {"smi_max_ns": 7} if second == 2 else {}))
    assert set(read_journal(tmp_path)[0].pieces[0].read().column("min_ns")) == {7}


def spans_s(folder):
    """Returns each piece's span in seconds from the start, having checked that it is complete."""
    found = []
    for piece in (piece for target in read_journal(folder) for piece in target.pieces):
        log = piece.read()
        first, last = (
            (ns - STARTED_NS) // SECOND for ns in (log.started_ns, log.started_ns + log.elapsed_ns)
        )
        expected = [window for second in range(first, last) for window in windows(second + 1)]
        assert list(log.windows.itertuples(index=False)) == expected
        assert log.smm_ns == 800_000 * (last - first)
        found.append((first, last))
    return found


def only_piece(folder):
    (path,) = folder.rglob("*.smis")
    return path


def test_a_saved_journal_still_reads():
    (target,) = read_journal(Path(__file__).parents[1] / "formats/journal/1")
    assert (target.name, target.platform) == ("ssh://node1", "hardware")
    spans = [(piece.first_unix_ns, piece.last_unix_ns) for piece in target.pieces]
    assert spans == [
        (1_700_000_100 * SECOND, 1_700_000_102 * SECOND),
        (1_700_000_043 * SECOND, 1_700_000_045 * SECOND),
    ]
    log = target.pieces[1].read()
    assert (log.smi_count, log.smm_ns, log.samples, log.period_ns) == (8, 1_600_000, 200, 10 * MS)
    assert log.windows.iloc[-1].tolist() == [104_750 * MS, 104_760 * MS, 1, 160_000, 150_000]


def test_a_piece_that_is_cut_anywhere_reads_up_to_its_last_whole_block(tmp_path):
    """That is what a crash leaves, and what a copy gets while the piece is being written."""
    write_journal(tmp_path, output(3))
    whole = (path := only_piece(tmp_path)).read_bytes()
    header = whole.index(b"\n") + 1
    block = (len(whole) - header) // 3
    for size in (*range(0, len(whole), 13), len(whole) - 1):
        seconds = max(size - header, 0) // block
        for tail in (b"", bytes(300)):  # A loss of power can leave zeros.
            path.write_bytes(whole[:size] + tail)
            assert spans_s(tmp_path) == ([(0, seconds)] if seconds else [])


def test_no_changed_byte_gives_a_wrong_record(tmp_path):
    write_journal(tmp_path, output(3))
    whole, rng = (path := only_piece(tmp_path)).read_bytes(), random.Random(1)
    for at in rng.sample(range(len('{"format": 1'), len(whole)), 100):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        logs = [piece.read() for target in read_journal(tmp_path) for piece in target.pieces]
        if any(logs):
            assert spans_s(tmp_path) in ([(0, 1)], [(0, 2)])


def test_a_newer_format_is_refused(tmp_path):
    write_journal(tmp_path, output(1))
    path = only_piece(tmp_path)
    path.write_bytes(path.read_bytes().replace(b'"format": 1', b'"format": 2'))
    with pytest.raises(SmiscopeError, match="newer smiscope"):
        read_journal(tmp_path)


def test_a_restart_begins_a_new_piece_after_a_torn_one(tmp_path):
    write_journal(tmp_path, output(3))
    (path := only_piece(tmp_path)).write_bytes(path.read_bytes()[:-5])
    write_journal(tmp_path, output(8)[1 + 5 * 5 :])
    assert spans_s(tmp_path) == [(0, 2), (5, 8)]


@pytest.mark.parametrize("step_s", [86_400, -2])
def test_the_time_in_which_the_clock_was_stepped_is_left_out(tmp_path, step_s):
    def offset(second):
        return {"unix_offset_ns": OFFSET_NS + (step_s * SECOND if second > 3 else 0)}

    write_journal(tmp_path, output(6, offset))
    assert spans_s(tmp_path) == [(0, 3), (4, 6)]
    before, after = read_journal(tmp_path)[0].pieces
    assert after.first_unix_ns - before.last_unix_ns == (1 + step_s) * SECOND


def test_the_oldest_goes_first_and_the_cap_holds_across_a_restart(tmp_path):
    lines, cap = output(2000), 64 * 4096
    for part in (lines[: 2 + 5 * 1000], lines[1 + 5 * 1000 :]):
        write_journal(tmp_path, part, max_bytes=cap)
    size = sum(path.stat().st_blocks * 512 for path in tmp_path.rglob("*.smis"))
    assert 0.85 * cap < size <= cap
    firsts, lasts = zip(*spans_s(tmp_path), strict=True)
    assert (firsts[1:], lasts[-1]) == (lasts[:-1], 2000)


def test_a_piece_holds_a_bounded_number_of_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_WINDOWS", 10)
    write_journal(tmp_path, output(5))
    assert spans_s(tmp_path) == [(0, 2), (2, 4), (4, 5)]


def test_an_smi_of_several_seconds_keeps_its_window_and_a_lower_bound(tmp_path):
    late = f"{STARTED_NS} {STARTED_NS + 9 * SECOND} 1 {8 * SECOND} {8 * SECOND}"
    write_journal(tmp_path, [totals(0), late, totals(10, smi_max_ns=8 * SECOND)])
    (window,) = read_journal(tmp_path)[0].pieces[0].read().windows.itertuples()
    assert (window.end_ns - window.start_ns, window.min_ns) == (9 * SECOND, 2**31 - 1)


def nearly_full(patch):
    patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**10, free=10**8))


def failing(patch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(Path, "open", refuse)


@pytest.mark.parametrize("trouble", [nearly_full, failing])
def test_a_full_disk_is_told_once_and_its_time_is_not_recorded(tmp_path, trouble):
    said, nine = [], list(batches(output(9)))
    writer = JournalWriter(journal := Journal(tmp_path, 10**9), "local", said.append)

    def record(some):
        return [writer.record(batch, "hardware", "boot") for batch in some]

    assert all(record(nine[:3]))
    with pytest.MonkeyPatch.context() as patch:
        trouble(patch)
        assert not any(record(nine[3:6]))
    assert all(record(nine[6:]))
    journal.close()
    assert spans_s(tmp_path) == [(0, 3), (6, 9)]
    assert ["No SMIs are recorded" in text for text in said] == [True, False]


@pytest.mark.parametrize("what", [".", "local", "local/00000001.smis"])
def test_it_carries_on_after_the_user_deletes_some_of_it(tmp_path, what):
    folder = tmp_path / "journal"
    writer = JournalWriter(journal := Journal(folder, 10**9), "local", print)
    for second, batch in enumerate(batches(output(4))):
        if second == 2:
            (folder / what).rename(tmp_path / "gone")
        assert writer.record(batch, "hardware", "boot")
    journal.close()
    assert spans_s(folder) == [(2, 4)]


def test_one_monitor_at_a_time_writes_a_folder(tmp_path):
    first = Journal(tmp_path, writing.MIN_SIZE)
    with pytest.raises(SmiscopeError, match="Another monitor"):
        Journal(tmp_path, writing.MIN_SIZE)
    first.close()
    Journal(tmp_path, writing.MIN_SIZE).close()


def test_every_target_has_a_folder_of_its_own_inside_the_journal(tmp_path):
    names = [
        "ssh://a",
        "ssh:__a",
        "..",
        "vm:kernel=/" + "x" * 300,
        "smiscope-journal",
        "lost+found",
    ]
    for name in names:
        write_journal(tmp_path / "journal", output(1), name)
    assert sorted(target.name for target in read_journal(tmp_path / "journal")) == sorted(names)
    folders = [path.parent for path in tmp_path.glob("journal/*/00000001.smis")]
    assert len(folders) == len(names)
    assert is_journal(folders[0])
    assert len(read_journal(folders[0])) == 1
