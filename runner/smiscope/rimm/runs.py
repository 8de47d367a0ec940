# SPDX-License-Identifier: MIT
"""Runs `rimm check` and `rimm bench`, each as a run of one trial."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from smiscope.rimm import costs
from smiscope.rimm.backend import Backend
from smiscope.rimm.checks import CheckSpec, Choice
from smiscope.rimm.diagnosis import Diagnosis, Overrun, Progress
from smiscope.rimm.kernel import KernelCopy, Symbols, read_features, read_symbols
from smiscope.rimm.pieces import decompose, measurable, memory_of
from smiscope.rimm.watch import watch
from smiscope.session import Permits, Session, authorise, open_session
from smiscope.session.during import finish_during, run_during_script
from smiscope.targets import Machine
from smiscope.targets.machine import showing_consoles
from smiscope_core.model import Notice, Periodic, Result, Say, rimm
from smiscope_core.model.redaction import redact_command
from smiscope_core.raw_files import RawFiles
from smiscope_core.rimm.tasks import HASH_BLOCK_BYTES, CostModel
from smiscope_core.store import Store

BENCH_PACE = Periodic.from_args("generator=integrity period=40ms duration=20ms")
_BENCH_BYTES = (HASH_BLOCK_BYTES, 512, 4096, 16_384, 65_536)
_BENCH_REPEATS = 20
_SLOWER = (1, 1.05, 1.15, 1.4, 2, 4)


@dataclass(frozen=True)
class RimmRequest:
    choice: Choice
    pace: Periodic
    during: str | None = None
    watch_ns: int | None = None
    """This is the maximum time for which the Tasks are measured while `during` runs."""


@contextmanager
def _open_backend(
    store: Store, machine: Machine, pace: Periodic, permits: Permits, say: Say
) -> Iterator[Backend]:
    with showing_consoles(machine), open_session(machine, say) as session:
        store.record_facts(machine.name, session.facts)
        authorise(session, {"Bins": pace}, permits)
        yield Backend(session, pace)


def bench(store: Store, machine: Machine, permits: Permits, say: Say) -> None:
    (stored,) = store.trials()
    with _open_backend(store, machine, BENCH_PACE, permits, say) as backend:
        start = read_symbols(machine.shell, only_text=True).text.start
        kinds = [costs.hashing(start, size) for size in _BENCH_BYTES]
        kinds.append(costs.hashing(start, HASH_BLOCK_BYTES, 8))
        say(f"Timing {len(kinds) * _BENCH_REPEATS} Bins")
        outcomes = backend.send(kinds * _BENCH_REPEATS, BENCH_PACE)
        costs.require_readable(backend, outcomes)
        fitted = costs.fit(outcomes)
        stored.start()
        rows = (one.row("bench") for one in outcomes if one.hashed_bytes)
        write_table(stored.raw, rimm.BINS, rimm.BIN_COLUMNS, rows)
        stored.raw.path(rimm.INSPECTOR).write_text(costs.format_model(backend, fitted))
        stored.finish(Result())


def check(
    store: Store,
    machine: Machine,
    request: RimmRequest,
    permits: Permits,
    say: Say,
    progress: Progress,
) -> None:
    (stored,) = store.trials()
    with _open_backend(store, machine, request.pace, permits, say) as backend:
        say("Reading the kernel's symbols, and timing the Inspector")
        symbols = read_symbols(machine.shell)
        model = costs.calibrate(backend, request.pace, symbols.text)
        choice, notices = measurable(request.choice, symbols, read_features(machine.shell))
        exact = (one for one in choice.checks if one.density == 100 and not one.physical)
        copy = KernelCopy(backend.session, filter(None, (memory_of(one, symbols) for one in exact)))
        diagnosis, model = _provision(
            backend, request.pace, choice.checks, symbols, model, progress
        )
        notices += _between_passes(backend.session, diagnosis, request)
        outcomes = diagnosis.measure(choice)
        alerts = list(diagnosis.alerts(symbols, copy))
        during = finish_during(backend.session, request.during) if request.during else None

    stored.start()
    notices += during.save(stored.raw, say) if during else []
    sizes: dict[str, list[int]] = {one.name: [] for one in request.choice.checks}
    tasks = []
    for piece in diagnosis.pieces:
        name, size = piece.task.check, piece.task.length_bytes
        sizes[name].append(size)
        address = symbols.relative(piece.order.address)
        tasks.append((name, address, size, diagnosis.oracle[piece].hex()))
    checks = (
        (name, len(own), sum(own), outcomes.get(name, "not triggered" if own else "left out"))
        for name, own in sizes.items()
    )
    write_table(stored.raw, rimm.CHECKS, rimm.CHECK_COLUMNS, checks)
    write_table(stored.raw, rimm.TASKS, rimm.TASK_COLUMNS, tasks)
    write_table(stored.raw, rimm.ALERTS, rimm.ALERT_COLUMNS, alerts)
    write_table(stored.raw, rimm.BINS, rimm.BIN_COLUMNS, diagnosis.rows)
    stored.raw.path(rimm.INSPECTOR).write_text(costs.format_model(backend, model))
    stored.finish(Result(notices=tuple(notices)))


def _provision(
    backend: Backend,
    pace: Periodic,
    checks: Sequence[CheckSpec],
    symbols: Symbols,
    fitted: CostModel,
    progress: Progress,
) -> tuple[Diagnosis, CostModel]:
    """Provisions the Tasks, and cuts them smaller if some memory hashes more slowly than timed."""
    given_up: list[tuple[object, ...]] = []
    for slower in _SLOWER:
        model = replace(fitted, per_byte_ns=slower * fitted.per_byte_ns)
        room_ns = costs.room_ns(backend, model, pace)
        pieces = [piece for one in checks for piece in decompose(one, symbols, model, room_ns)]
        diagnosis = Diagnosis(backend, pace, room_ns, pieces, progress)
        try:
            diagnosis.provision(symbols)
            break
        except Overrun:
            if slower == _SLOWER[-1]:
                raise
            backend.session.say("The Tasks took longer than foreseen; cutting them smaller")
            given_up += [("given up", *row[1:]) for row in diagnosis.rows]
    diagnosis.rows[:0] = given_up
    return diagnosis, model


def _between_passes(
    session: Session, diagnosis: Diagnosis, request: RimmRequest
) -> Iterator[Notice]:
    """Runs the command and the watch that were asked for between the two passes."""
    script = request.during and run_during_script(session, request.during)
    if request.watch_ns:
        session.say("Measuring again and again")
        yield from watch(diagnosis, request.watch_ns, script)
    elif script:
        session.say(f"Running {redact_command(request.during or '')}")
        session.shell.run(script, private=True)


def write_table(
    raw: RawFiles, name: str, columns: Sequence[str], rows: Iterable[Iterable[object]]
) -> None:
    with raw.path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *rows])
