# SPDX-License-Identifier: MIT
"""The journal holds what the sampler saw, and never passes off lost time as free of SMIs."""

from smiscope_analysis.readers.journal import is_journal, read_journal
from smiscope_analysis.readers.sample_log import parse_sample_log
from smiscope_core.model import SECOND
from support.sampler_output import OFFSET_NS, STARTED_NS, output, write_journal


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
    assert vars(log) | {"windows": None} == vars(direct) | {"windows": None}
