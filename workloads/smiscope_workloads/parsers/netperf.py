# SPDX-License-Identifier: MIT
"""Parses netperf's classic tables, and the omni output of `-k`, `-o` and `-O`."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from smiscope_core.model import Metric, Notice, Quantile, Reading, Statistic, Unit
from smiscope_workloads.parsers.metrics import build_reading, join_runs
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import complete_lines, cut_short

SIGNATURE = re.compile(
    r" TEST (?:from|to) \S|^ *bytes\s+bytes\s.*secs|^ *(?:THROUGHPUT|TRANSACTION_RATE|\w+_LATENCY)="
    r"|Throughput Units",
    re.M,
)
_BANNER = re.compile(r" TEST (?:from|to) \S")
_UNITS_LINE = re.compile(r"\s*((?:bytes\s+){2,4})secs\.?(.*)", re.I)
_COMPLETE_LINE = re.compile(r"(?:\d\.\d{2,}|\d |/s|^\s*\d+\s+\d+)\s*$")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_KEYS = {
    "throughput": "THROUGHPUT",
    "throughput units": "THROUGHPUT_UNITS",
    "transaction rate tran/s": "TRANSACTION_RATE",
    "round trip latency usec/tran": "RT_LATENCY",
    "minimum latency microseconds": "MIN_LATENCY",
    "mean latency microseconds": "MEAN_LATENCY",
    "50th percentile latency microseconds": "P50_LATENCY",
    "90th percentile latency microseconds": "P90_LATENCY",
    "99th percentile latency microseconds": "P99_LATENCY",
    "maximum latency microseconds": "MAX_LATENCY",
    "local transport retransmissions": "LOCAL_TRANSPORT_RETRANS",
    "remote transport retransmissions": "REMOTE_TRANSPORT_RETRANS",
    "local send throughput": "LOCAL_SEND_THROUGHPUT",
    "remote recv throughput": "REMOTE_RECV_THROUGHPUT",
    "local bytes sent": "LOCAL_BYTES_SENT",
    "remote bytes received": "REMOTE_BYTES_RECVD",
    "local cpu util %": "LOCAL_CPU_UTIL",
    "remote cpu util %": "REMOTE_CPU_UTIL",
    "elapsed time (sec)": "ELAPSED_TIME",
    "protocol": "PROTOCOL",
}
"""These are the output selectors behind the headings of `-o` and `-O`."""
_PLAIN: dict[str, tuple[str, Unit]] = {
    "RT_LATENCY": ("round_trip", "us"),
    "MEAN_LATENCY": ("latency_mean", "us"),
    "P50_LATENCY": ("latency_p50", "us"),
    "P90_LATENCY": ("latency_p90", "us"),
    "P99_LATENCY": ("latency_p99", "us"),
    "MAX_LATENCY": ("latency_max", "us"),
    "MIN_LATENCY": ("latency_min", "us"),
    "LOCAL_TRANSPORT_RETRANS": ("retransmissions", "count"),
    "REMOTE_TRANSPORT_RETRANS": ("remote_retransmissions", "count"),
    "LOCAL_CPU_UTIL": ("local_cpu", "%"),
    "REMOTE_CPU_UTIL": ("remote_cpu", "%"),
}
_TAILS: dict[str, Statistic] = {
    "P50_LATENCY": Quantile("latency", 0.5),
    "P90_LATENCY": Quantile("latency", 0.9),
    "P99_LATENCY": Quantile("latency", 0.99),
    "MAX_LATENCY": "max",
    "MIN_LATENCY": "min",
}

Fields = dict[str, str]
"""These are one test's results by output selector, whichever way they were printed."""


def parse(text: str) -> Reading:
    """Returns `throughput` (as received) or `transaction_rate`, then whatever else was printed."""
    lines, notices = complete_lines(text, _COMPLETE_LINE, closes=True)
    if notices and (cells := strip_markup(text).rpartition("\n")[2].rpartition(","))[1]:
        lines.append(f"{cells[0]},")  # Of a row of `-o`, only the last cell is in doubt.
        notices = [
            Notice(
                "output-cut-short",
                "The last value may be cut off and was left out.",
                notices[0].remedy,
            )
        ]
    runs = []
    for test in _tests(lines):
        found = [*_classic(test, notices), *_keyed(test), *_comma_separated(test)]
        found += _merged(_columns(test))
        found = found or _terse(test)
        metrics = [list(_metrics(fields, test[0], notices)) for fields in found]
        if not any(metrics) and _BANNER.search(test[0]):
            notices.append(cut_short("a netperf test has no result"))
        runs += metrics
    if any("Desired confidence was not achieved" in line for line in lines):
        notices.append(
            Notice("noisy-result", "netperf did not reach the confidence it was asked for.")
        )
    return build_reading("netperf", join_runs(runs), notices)


def _tests(lines: Sequence[str]) -> list[list[str]]:
    tests: list[list[str]] = []
    for line in lines:
        if not tests or _BANNER.search(line):
            tests.append([])
        tests[-1].append(line)
    return tests


def _classic(lines: Sequence[str], notices: list[Notice]) -> Iterator[Fields]:
    """The count of sizes before the elapsed time tells the three tables apart."""
    sizes, units = 0, ""
    for above, line, following in zip(["", *lines[:-1]], lines, [*lines[1:], ""], strict=True):
        if header := _UNITS_LINE.fullmatch(line):
            # With CPU columns, a request/response test has half of its unit in the line above.
            sizes, units = len(header[1].split()), header[2]
            units = f"{above} {units}" if _bits_per_unit(above) else units
            continue
        cells = line.split()
        at = 5 if sizes == 2 else sizes + 1
        if not sizes or len(cells) <= at or not re.fullmatch(r"\d+\.\d\d", cells[sizes]):
            continue
        if not all(map(str.isdecimal, cells[:sizes])) or not _is_rate(cells[at], units):
            continue
        fields = {"THROUGHPUT_UNITS": units, "THROUGHPUT": cells[at]}
        cpu = ("LOCAL_CPU_UTIL", "REMOTE_CPU_UTIL")[: units.count("%")]
        fields.update(zip(cpu, cells[at + 1 :], strict=False))
        if sizes == 2:
            fields |= _datagrams(cells, following.split(), units, notices)
        yield fields


def _is_rate(cell: str, units: str) -> bool:
    """Rates have two decimals, or one in the UDP table with CPU columns."""
    return bool(re.fullmatch(r"\d+\.\d\d?" if "%" in units else r"\d+\.\d\d", cell))


def _datagrams(
    sent: Sequence[str], received: Sequence[str], units: str, notices: list[Notice]
) -> Fields:
    fields = {"PROTOCOL": "UDP", "LOCAL_SEND_THROUGHPUT": sent[5], "THROUGHPUT": "-1"}
    if len(received) < 4 or not received[2].isdecimal() or not _is_rate(received[3], units):
        notices.append(cut_short("the receiver's row of a UDP test is missing"))
        return fields
    # Only the ratio is used, so messages can stand in for bytes.
    fields |= {"LOCAL_BYTES_SENT": sent[3], "REMOTE_BYTES_RECVD": received[2]}
    fields.update(zip(("THROUGHPUT", "REMOTE_CPU_UTIL"), received[3:], strict=False))
    return fields


def _keyed(lines: Sequence[str]) -> Iterator[Fields]:
    fields: Fields = {}
    for line in lines:
        if (pair := re.fullmatch(r"\s*(\w+)\s*=\s*(.*)", line)) and (
            key := pair[1].upper()
        ) in _KEYS.values():
            if key in fields:
                yield fields
                fields = {}
            fields[key] = pair[2]
    if fields:
        yield fields


def _by_heading(headings: Sequence[str], cells: Sequence[str]) -> Fields:
    names = (_KEYS.get(" ".join(heading.lower().split())) for heading in headings)
    return {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name}


def _comma_separated(lines: Sequence[str]) -> Iterator[Fields]:
    headings: list[str] = []
    for line in lines:
        cells = next(csv.reader([line[:100_000]]))
        if _by_heading(cells, cells):
            headings = cells
        elif len(headings) > 1 and len(cells) == len(headings):
            yield _by_heading(headings, cells)


def _columns(lines: Sequence[str]) -> Iterator[Fields]:
    """Reads tables whose headings take up to four lines, each starting where its value does."""
    if any(_UNITS_LINE.fullmatch(line) for line in lines):
        return
    headings: list[str] = []
    for line in lines:
        if _BANNER.search(line) or re.search(r"[,=:]", line):
            headings = []
        elif not any(map(_NUMBER.fullmatch, line.split())):
            headings = [*headings[-3:], line]
        elif headings:
            starts = [word.start() for word in re.finditer(r"\S+", line)]
            spans = list(zip(starts, [*starts[1:], None], strict=True))
            names = [" ".join(heading[a:b] for heading in headings) for a, b in spans]
            yield _by_heading(names, line.split())
            headings = []


def _merged(tables: Iterable[Fields]) -> list[Fields]:
    """`-O` prints a test with many selectors as several tables."""
    tests: list[Fields] = []
    for table in filter(None, tables):
        if not tests or table.keys() & tests[-1].keys():
            tests.append({})
        tests[-1] |= table
    return tests


def _terse(lines: Sequence[str]) -> list[Fields]:
    """With `-v 0` a test prints its rate alone."""
    rates = [line.strip() for line in lines[1:2] if re.fullmatch(r"\s*\d+\.\d\d", line)]
    return [{"THROUGHPUT": rate} for rate in rates]


def _bits_per_unit(units: str) -> float | None:
    if bits := re.search(r"10\^(\d)bits", units, re.I):
        return float(10 ** int(bits[1]))
    if octets := re.search(r"\b([KMG]?)Bytes", units, re.I):
        return float(8 * 1024 ** ("", "K", "M", "G").index(octets[1].upper()))
    return None


def _metrics(fields: Mapping[str, str], banner: str, notices: list[Notice]) -> Iterator[Metric]:
    # netperf writes -1 for what it did not measure.
    known = {key: float(cell) for key, cell in fields.items() if _NUMBER.fullmatch(cell)}
    units = fields.get("THROUGHPUT_UNITS") or _default_units(fields, banner, notices)
    scale = _bits_per_unit(units)
    if scale:
        received = known.get("THROUGHPUT", known.get("REMOTE_RECV_THROUGHPUT"))
        if received is not None or "THROUGHPUT" in fields:
            yield Metric("throughput", received and received * scale, "bit/s", "higher")
        if sent := known.get("LOCAL_SEND_THROUGHPUT"):
            yield Metric("send_throughput", sent * scale, "bit/s", "higher")
    if re.search(r"trans|per sec", units, re.I) and "THROUGHPUT" in known and not scale:
        yield Metric("transaction_rate", known["THROUGHPUT"], "op/s", "higher")
    elif known.get("TRANSACTION_RATE", 1) != 1:  # A stream counts as one transaction.
        yield Metric("transaction_rate", known["TRANSACTION_RATE"], "op/s", "higher")
    if fields.get("PROTOCOL") == "UDP" and known.get("LOCAL_BYTES_SENT"):
        arrived = known.get("REMOTE_BYTES_RECVD")
        loss = None if arrived is None else 100 * (1 - arrived / known["LOCAL_BYTES_SENT"])
        yield Metric("loss", loss, "%", "lower")
    for key, (name, unit) in _PLAIN.items():
        if key in known:
            statistic, waits = _TAILS.get(key, "mean"), unit == "us"
            yield Metric(name, known[key], unit, "lower", statistic, waits, closed_loop=waits)


def _default_units(fields: Mapping[str, str], banner: str, notices: list[Notice]) -> str:
    if not any("THROUGHPUT" in key for key in fields):
        return ""
    remedy = "Add THROUGHPUT_UNITS to netperf's output selectors."
    if re.search(r"RESPONSE TEST|Send\|Recv TEST", banner, re.I):
        units = "Trans/s"
    elif re.search(r"(?:STREAM|MAERTS|SENDFILE|Send|Receive) TEST", banner, re.I):
        units = "10^6bits/s"
    else:
        notices.append(
            Notice("unit-missing", "The throughput has no unit, so it was left out.", remedy)
        )
        return ""
    notices.append(
        Notice("unit-assumed", f"The throughput has no unit; netperf's default is {units}.", remedy)
    )
    return units
