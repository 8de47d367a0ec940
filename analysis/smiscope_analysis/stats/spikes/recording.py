# SPDX-License-Identifier: MIT
"""Gives the timelines of a run or a journal, in time since 1970, one piece at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from smiscope_analysis.readers.detect.trial import gap_log_of, sample_log_of
from smiscope_analysis.readers.imports.gaps import parse_pasted
from smiscope_analysis.readers.imports.runs import log_text, tool_of
from smiscope_analysis.readers.journal import JournalPiece, is_journal, read_journal
from smiscope_analysis.readers.run import Run, load
from smiscope_analysis.readers.workload import tool_runs_of
from smiscope_analysis.stats.sampled import sampled_timeline
from smiscope_analysis.stats.spikes.gap_timeline import gap_timeline, pause_timelines, with_doubts
from smiscope_analysis.stats.timeline import SmiTimeline
from smiscope_analysis.text import listed
from smiscope_core.model import US, Facts, Notice, SmiscopeError
from smiscope_core.store import Store, StoredTrial

_JOINT_NS = 100 * US
"""Two pieces of one recording may seem this far apart, as each reads the wall clock anew."""
RECORD = "Record them with `smiscope monitor --journal DIR` or `smiscope detect --passive`."
_IN_GUEST = Notice(
    "spikes-in-guest",
    "The SMIs were counted in a virtual machine, which does not see its host's.",
    "Record them on the host.",
)


@dataclass(frozen=True)
class Piece:
    first_ns: int
    last_ns: int
    read: Callable[[], Iterable[SmiTimeline]]


@dataclass(frozen=True)
class Recording:
    """This is all that is known of one machine's SMIs."""

    machine: str
    facts: Facts
    method: str
    pieces: Sequence[Piece]
    notices: list[Notice] = field(default_factory=list)

    def timelines(self, first_ns: int, last_ns: int) -> Iterator[SmiTimeline]:
        """Yields those that have some of the time between these two."""
        reached_ns = 0
        for piece in self.pieces:
            for timeline in (
                piece.read() if first_ns < piece.last_ns and piece.first_ns < last_ns else ()
            ):
                touches = abs(timeline.first_ns - reached_ns) < _JOINT_NS
                yield replace(timeline, first_ns=reached_ns) if touches else timeline
                reached_ns = timeline.last_ns


def open_recording(path: Path, machine: str | None = None) -> Recording:
    if Store.exists(path):
        return _of_run(load(path), machine)
    if not (path.is_dir() and is_journal(path)):
        raise SmiscopeError(
            f"{path} is neither a run nor a journal of SMIs. {RECORD} For another tool's log, "
            "make a run with `smiscope import --out`."
        )
    targets = {target.name: target for target in read_journal(path)}
    if not targets:
        raise SmiscopeError(f"The journal {path} is empty so far. Let `monitor` run for a while.")
    target = targets[_choose(list(targets), machine, path)]
    facts = Facts.model_validate({"platform": target.platform})
    pieces = [
        Piece(piece.first_unix_ns, piece.last_unix_ns, partial(_read_piece, piece, facts))
        for piece in target.pieces
    ]
    return Recording(target.name, facts, "a journal", pieces, [_IN_GUEST] if facts.in_guest else [])


def _choose(names: Sequence[str], wanted: str | None, path: Path) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    problem = f"has no machine called {wanted!r}" if wanted else "has several machines"
    raise SmiscopeError(
        f"{path} {problem}. Name the one that had the spikes with --target: {listed(names, 20)}."
    )


def _read_piece(piece: JournalPiece, facts: Facts) -> Iterator[SmiTimeline]:
    if (log := piece.read()) and (timeline := sampled_timeline(log)):
        yield from on_wall_clock(with_doubts(timeline) if facts.in_guest else timeline)


def _of_run(run: Run, machine: str | None) -> Recording:
    folder = run.store.folder
    machine = _choose(run.targets, machine, folder)
    notices: list[Notice] = []
    found = [
        timeline
        for stored, _ in run.outcomes
        if stored.trial.target == machine
        for timeline in _of_trial(run, stored, notices)
    ]
    if not found:
        raise SmiscopeError(
            f"{folder} does not say when the SMIs of {machine} fell. "
            + " ".join(notice.text for notice in notices)
            + f"{' ' if notices else ''}{RECORD}"
        )
    pieces = [
        Piece(part.first_ns, part.last_ns, partial(tuple, [part]))
        for timeline in found
        for part in on_wall_clock(timeline)
    ]
    if not pieces:
        raise SmiscopeError(
            f"{folder} has no times of day, as an earlier smiscope or another tool made it. "
            f"{RECORD}"
        )
    method = f"the run {folder.resolve().name}"
    return Recording(machine, run.facts(machine), method, pieces, list(dict.fromkeys(notices)))


def _of_trial(run: Run, stored: StoredTrial, notices: list[Notice]) -> Iterator[SmiTimeline]:
    if damage := run.damaged.get(stored.trial.index):
        notices.append(Notice("raw-file-unreadable", damage))
    elif tool := tool_of(run, stored):
        yield from _of_import(run, stored, tool, notices)
    elif log := sample_log_of(run, stored):
        in_guest = run.facts(stored.trial.target).in_guest
        if (timeline := sampled_timeline(log)) is None:
            notices.append(
                Notice("no-smi-counter", "The machine has no SMI counter to be trusted.")
            )
        else:
            notices += [_IN_GUEST] if in_guest else []
            yield with_doubts(timeline) if in_guest else timeline
    elif run.kind == "detect" and (gap_log := gap_log_of(run, stored)):
        in_guest = run.facts(stored.trial.target).in_guest and not gap_log.matching
        yield gap_timeline(gap_log, notices, in_guest=in_guest)


def _of_import(
    run: Run, stored: StoredTrial, tool: str, notices: list[Notice]
) -> Iterator[SmiTimeline]:
    if tool == "gaps":
        yield gap_timeline(parse_pasted(log_text(stored))[0], notices)
        return
    for test in tool_runs_of(run, stored):
        if test.dated:
            text = (
                f"{tool} does not tell SMIs from other pauses, nor list them all, so it can only "
                "show that a spike met a pause."
            )
            notices.append(Notice("pauses-unlabelled", text, RECORD))
            yield from pause_timelines(test.dated)


def on_wall_clock(timeline: SmiTimeline) -> Iterator[SmiTimeline]:
    """Yields a timeline in time since 1970 for each stretch between the clock's steps."""
    for stretch in timeline.clock.stretches if timeline.clock else ():
        first_ns, offset_ns = max(stretch.first_ns, timeline.first_ns), stretch.unix_offset_ns
        last_ns = min(stretch.last_ns, timeline.last_ns)
        own = slice(
            timeline.end_ns.searchsorted(first_ns, "right"), timeline.start_ns.searchsorted(last_ns)
        )
        if first_ns < last_ns:
            yield SmiTimeline(
                first_ns + offset_ns,
                last_ns + offset_ns,
                None,
                timeline.start_ns[own] + offset_ns,
                timeline.end_ns[own] + offset_ns,
                timeline.smis[own],
                timeline.min_ns[own],
                timeline.likely_ns[own],
                timeline.source[own],
                timeline.sources,
                None if timeline.likely_end_ns is None else timeline.likely_end_ns[own] + offset_ns,
            )
