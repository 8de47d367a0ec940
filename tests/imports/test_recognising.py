# SPDX-License-Identifier: MIT
"""Every format, as users save, paste and cut it."""

import gzip
import io
import quopri
import textwrap
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smiscope_analysis.readers.imports import files
from smiscope_core.model import SmiscopeError
from support.logs import (
    EXAMPLES,
    NETPERF_STREAM,
    OPENSSL,
    codes,
    turbostat_interval,
    values,
)

BLANKS = " " * 30_000 + "\n" * 30_000
SAVED = {
    "crlf and bom": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1 title": lambda text: "Résultats\n".encode("latin-1") + text.encode(),
    "tabs expanded": lambda text: text.expandtabs().encode(),
    "tabs as one space": lambda text: text.replace("\t", " ").encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "prompts": lambda text: f"root@box:~# ./bench 1 2\n{text}root@box:~# ".encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "quoted": lambda text: textwrap.indent(text, "> ").encode(),
    "coloured": lambda text: text.replace("\n", "\x1b[0m\n").encode(),
    "zeros after a crash": lambda text: text.encode() + bytes(5000),
    "a zero first": lambda text: bytes(1) + text.encode(),
    "two zeros first": lambda text: bytes(2) + text.encode(),
    "zeros after rotation": lambda text: bytes(5000) + text.encode(),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "among screens of blanks": lambda text: f"{BLANKS}{text}{BLANKS}".encode(),
    "ctrl-c before each row": lambda text: textwrap.indent(text, "^C").encode(),
    "quoted twice, indented": lambda text: textwrap.indent(text, "  > > ").encode(),
    "commented out": lambda text: textwrap.indent(text, "# ").encode(),
    "in a patch": lambda text: textwrap.indent(text, "+").encode(),
    "from a container": lambda text: textwrap.indent(text, "bench-1  | ").encode(),
    "from a build server": lambda text: textwrap.indent(text, "2024-03-04T05:06:07.89Z ").encode(),
    "from the journal": lambda text: textwrap.indent(text, "Mar  4 05:06:07 box sh[9]: ").encode(),
    "from a console": lambda text: textwrap.indent(text, "[  123.456789] ").encode(),
    "quoted-printable": lambda text: quopri.encodestring(f"a=b\n{text}".encode()),
}


def read(data):
    stream = io.BytesIO(data if isinstance(data, bytes) else data.encode())
    return files.imported_file(files.text_of_stream(stream), "log", None)


@pytest.mark.parametrize("name", EXAMPLES)
def test_reads_each_format_however_it_was_saved(name):
    text, expected = EXAMPLES[name]
    clean = read(text)
    assert list(clean.readings) == [name.split()[0]]
    assert {key: values(clean.combined())[key] for key in expected} == pytest.approx(expected)
    for way, save in SAVED.items():
        assert read(save(text)).readings == clean.readings, way


@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - {"lmbench summary"}))
def test_a_missing_last_line_break_loses_nothing(name):
    text = EXAMPLES[name][0]
    assert values(read(text.rstrip()).combined()) == values(read(text).combined())


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_cut_number_is_never_read(name):
    """Whatever is read from a cut line is read from that line whole, or without it."""
    text = EXAMPLES[name][0]

    def outcome(end):
        try:
            return read(text[:end]).combined()
        except SmiscopeError:
            return None

    for end in (n for n in range(1, len(text)) if text[n - 1 : n + 1].isdecimal()):
        if cut := outcome(end):
            around = [outcome(text.rfind("\n", 0, end) + 1), outcome(text.index("\n", end) + 1)]
            allowed = [item for one in around if one for item in values(one).items()]
            new = {k for k, v in values(cut).items() if v is not None and (k, v) not in allowed}
            assert cut.notices, text[:end]
            assert not new or name == "turbostat", text[:end]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (gzip.compress(OPENSSL.encode(), mtime=0), "binary"),
        (bytes(range(256)), "binary"),
        (b"Dear diary,\n12 34\n", "not the output of a known tool"),
        (turbostat_interval().encode().partition(b"\n")[0], "no whole row"),
        (b'{"fio version": "3", "jobs": 7}', "not as fio writes it"),
        (b'{"fio version": ' + b"[" * 100_000, "not as fio writes it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_the_cause_of_a_refusal(data, cause):
    with pytest.raises(SmiscopeError, match=cause):
        read(data)


def test_refuses_a_file_over_the_limit_without_reading_it(tmp_path):
    path = tmp_path / "huge"
    with path.open("wb") as sparse:
        sparse.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(SmiscopeError, match="over the limit of 512 MiB"):
        files.text_of_file(path)


def test_a_small_file_takes_little_memory(tmp_path):
    (tmp_path / "log").write_text(NETPERF_STREAM)
    tracemalloc.start()
    try:
        files.text_of_file(tmp_path / "log")
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("other", sorted(set(EXAMPLES) - {"turbostat"}))
def test_two_tools_in_one_file_keep_their_own_figures(other):
    first, second = EXAMPLES["turbostat"][0], EXAMPLES[other][0]
    expected = read(first).readings | read(second).readings
    assert read(first + second).readings == expected
    assert {t: values(r) for t, r in read(second + first).readings.items()} == {
        tool: values(reading) for tool, reading in expected.items()
    }


def test_the_second_tool_is_named():
    both = read(NETPERF_STREAM + turbostat_interval((2, 2))).combined()
    assert (both.smi_count, values(both)["netperf.throughput"]) == (2, 941.25e6)
    assert "several-tools" in codes(both)


@settings(max_examples=150)
@given(st.data())
def test_damage_gives_a_reading_or_a_message(data):
    lines = data.draw(st.sampled_from([text for text, _ in EXAMPLES.values()])).split("\n")
    at = data.draw(st.integers(0, len(lines) - 1))
    words = lines[at].split(" ")
    junk = st.sampled_from(["", "-", "nan", "1e999", "9" * 400, "\n", "0", "|", "²", "{", '"'])
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(junk)
    lines[at : at + 1] = [" ".join(words)] * data.draw(st.integers(0, 2))
    try:
        found = values(read("\n".join(lines)).combined()).values()
    except SmiscopeError:
        return
    assert all(value is None or abs(value) < float("inf") for value in found)
