# SPDX-License-Identifier: MIT
"""Reads traces: from a `detect` run, a tool's log, imported or not, or a CSV file."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from smiscope_analysis.readers.detect.gap_log import UNSEEN
from smiscope_analysis.readers.detect.pauses import detected_pauses, takes_every_gap
from smiscope_analysis.readers.detect.trial import gap_log_of
from smiscope_analysis.readers.imports.files import FORMATS, formats_in, text_of_file
from smiscope_analysis.readers.imports.runs import file_name, log_text, tool_of
from smiscope_analysis.readers.run import Run, load
from smiscope_analysis.text import counted, listed
from smiscope_core.model import Notice, PauseTrace, SmiscopeError, TraceInfo
from smiscope_core.model.trace import MAX_PAUSES, TOO_MANY
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers.pauses import traces as table_traces

_SOURCES = "Name a run of `smiscope detect`, a log that lists pauses, or a CSV file of them."


def read_traces(source: Path | Run, name: str) -> list[PauseTrace]:
    """Returns a trace for each machine that took pauses. `name` is the path as the user gave it."""
    if isinstance(source, Run) or source.is_dir():
        found = list(_of_run(source if isinstance(source, Run) else load(source), name))
    else:
        if source.is_file() and not source.stat().st_size:
            raise SmiscopeError(f"{name} is empty. {_SOURCES}")
        try:
            text = text_of_file(source)
        except SmiscopeError as error:
            raise SmiscopeError(f"{name}: {error}") from None
        readers = (parser.read_traces for parser in formats_in(text) if parser.read_traces)
        found = next(readers, table_traces)(text, name)
    if not found:
        raise SmiscopeError(f"{name} lists no pause with its time and length. {_SOURCES}")
    return found


def read_trace(source: Path | Run, name: str) -> PauseTrace:
    first, *others = read_traces(source, name)
    if others:
        raise SmiscopeError(
            f"{name} holds several recordings: {listed([t.name for t in (first, *others)], 3)}. "
            "Keep one machine's rows of its report/pauses.csv, or one run of the tool."
        )
    return first


def stored_trace(run: Run, recording: TraceInfo) -> PauseTrace:
    path = run.store.trace_path(recording)
    trace = run.cached(("trace", recording.sha256), lambda: read_trace(path, str(path)))
    if trace.recording.sha256 != recording.sha256:
        raise SmiscopeError(f"{path} has changed since it was stored. Restore it from a copy.")
    return trace


def _of_run(run: Run, name: str) -> Iterator[PauseTrace]:
    if run.kind not in ("detect", "import"):
        raise SmiscopeError(f"{name} is a run of kind {run.kind}. {_SOURCES}")
    if run.kind == "detect" and run.detect_options.passive:
        raise SmiscopeError(
            f"{name} was measured with --passive, which does not time each SMI. Measure again "
            "without that option."
        )
    for stored, result in run.outcomes:
        own = stored.trial.target if run.kind == "detect" else file_name(run, stored)
        own = f"{name} ({own})" if len(run.outcomes) > 1 else name
        if damage := run.damaged.get(stored.trial.index):
            raise SmiscopeError(f"{name} is damaged: {damage} Restore it from a copy.")
        if run.kind == "detect":
            yield from _of_detection(run, stored, own)
        elif result and (parser := FORMATS.get(tool_of(run, stored) or "")) and parser.read_traces:
            yield from parser.read_traces(log_text(stored), own)


def _of_detection(run: Run, stored: StoredTrial, name: str) -> Iterator[PauseTrace]:
    gap_log = gap_log_of(run, stored)
    if gap_log is None:
        return
    every_gap = takes_every_gap(run, stored.trial.target, gap_log)
    pauses = pd.concat(detected_pauses(gap_log, every_gap))
    if len(pauses) > MAX_PAUSES:
        raise SmiscopeError(f"{name} {TOO_MANY}: some rows of its report/pauses.csv.")
    notices = []
    if guessed := int((pauses["label"] == UNSEEN).sum()):
        text = f"{name} has {counted(guessed, 'SMI')} that went unseen"
        notices.append(
            Notice("lengths-guessed", f"{text}; each is given the median length of the rest.")
        )
    if every_gap and not run.detect_options.inject:
        notices.append(
            Notice(
                "gaps-taken-for-smis",
                f"{name} cannot tell SMIs from other gaps, so all of them count.",
            )
        )
    if gap_log.dropped:
        text = f"{name} lacks {counted(gap_log.dropped, 'gap')} that came too fast to be recorded."
        notices.append(
            Notice(
                "gaps-dropped", text, "Its load is lighter than the machine's.", blocks_pass=True
            )
        )
    if len(pauses):
        pairs = zip(pauses["start_ns"].tolist(), pauses["length_ns"].tolist(), strict=True)
        yield PauseTrace.of(name, pairs, gap_log.elapsed_ns, notices)
