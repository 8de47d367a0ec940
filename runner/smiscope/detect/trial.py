# SPDX-License-Identifier: MIT
"""One trial per machine: with the detector if the module can be had, and else by counting."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from smiscope.detect import counting, detector
from smiscope.detect.request import Request, Supervisor
from smiscope.session import Session, authorise, open_session
from smiscope.session.driver import EVENTS, STATUS, load_driver, pauses_within, read_status
from smiscope.targets import Machine, Target, connect, fan_out
from smiscope.targets.machine import showing_consoles
from smiscope_core.model import SECOND, MachineLost, Notice, Replay, Result, SmiscopeError, Trial
from smiscope_core.model.detection import INJECTION, METHOD
from smiscope_core.store import EVENTS_FILE, Store, StoredTrial

_NOT_STARTED = "Interrupted before this machine was measured."


def create_run(folder: Path, request: Request, names: Sequence[str]) -> Store:
    trials = [Trial(index=n, target=name, workload="detect") for n, name in enumerate(names, 1)]
    loads = [request.inject] if request.inject else []
    return Store.create(folder, "detect", "detect", request.record(), trials, loads=loads)


def measure_all(
    store: Store, targets: Sequence[Target], request: Request, supervisor: Supervisor
) -> None:
    """Finishes every trial. Raises if no machine was measured, and then leaves no run behind."""
    trials = {stored.trial.target: stored for stored in store.trials()}

    def work(target: Target) -> None:
        if supervisor.stop.is_set():
            raise SmiscopeError(_NOT_STARTED)
        with connect(target, partial(supervisor.say, target.name)) as machine:
            measure(machine, store, trials[target.name], request, supervisor)

    try:
        with store.writing():
            errors = {t.name: error for t, error in fan_out(targets, work) if error}
    finally:
        unused = store.discard_if_unused()
    if unused:
        named = "{name}: {error}" if len(errors) > 1 else "{error}"
        raise SmiscopeError("\n".join(named.format(name=n, error=e) for n, e in errors.items()))
    for name, error in errors.items():
        if not trials[name].started:
            trials[name].start()
        if trials[name].result is None:
            trials[name].finish(Result(status="failed", error=str(error)))


def measure(
    machine: Machine, store: Store, stored: StoredTrial, request: Request, supervisor: Supervisor
) -> None:
    say = partial(supervisor.say, machine.name)
    with showing_consoles(machine), open_session(machine, say) as session:
        store.record_facts(machine.name, session.facts)
        no_lengths = _ready_driver(session, request, supervisor)
        if supervisor.stop.is_set():
            raise SmiscopeError(_NOT_STARTED)
        modules = session.shell.run("cut -d ' ' -f 1 /proc/modules", check=False).text
        method = {"no_lengths": no_lengths, "modules": modules}
        stored.start()
        _write_method(stored, method)
        progress = partial(supervisor.progress, machine.name)
        arguments = (session, request, stored.raw, supervisor.stop, progress)
        notices: list[Notice] = []
        if no_lengths:
            tally = counting.Tally(session.facts)
            try:
                notices += counting.count(*arguments, tally)
            finally:
                _write_method(stored, method | {"counter": tally.name, "no_count": tally.no_count})
        else:
            notices += detector.watch(*arguments)
        if request.inject or not no_lengths:
            status = read_status(session.shell)
            notices += _generator_notices(request, status)
            if not no_lengths:
                _write_method(stored, method | _counter_of(status))
        if isinstance(request.inject, Replay):
            for name, file in ((INJECTION, STATUS), (EVENTS_FILE, EVENTS)):
                stored.raw.path(name).write_bytes(session.shell.run(f"cat {file}").stdout)
        if supervisor.stop.is_set():
            notices.append(Notice("Interrupted: the figures cover the time until then."))
        stored.finish(Result(notices=tuple(notices)))


def _ready_driver(session: Session, request: Request, supervisor: Supervisor) -> str | None:
    """Returns why lengths cannot be measured, if so."""
    if request.inject:
        listed = isinstance(request.inject, Replay)
        events = pauses_within(request.inject, request.duration_ns / SECOND) * listed
        authorise(session, {"--inject": request.inject}, supervisor.permits, events)
    if request.count_only:
        return "--count-only was given."
    try:
        # A module that is loaded already may be raising SMIs at its owner's wish.
        if not read_status(session.shell):
            load_driver(session)
    except MachineLost:
        raise
    except SmiscopeError as error:
        session.say("The module cannot be loaded, so SMIs will only be counted")
        return str(error)
    return None


def _generator_notices(request: Request, status: Mapping[str, str]) -> list[Notice]:
    if request.inject is None and status.get("state") == "running":
        return [Notice(f"smidriver was itself injecting: {status.get('settings')}.")]
    if request.inject and status.get("stopped_by") not in ("stop", "timeout", None):
        return [Notice(f"The injection ended early ({status['stopped_by']}).", "See dmesg.")]
    return []


def _counter_of(status: Mapping[str, str]) -> dict[str, str]:
    counter = status.get("counter", "")
    if counter.startswith("none: "):
        return {"no_count": f"there is no usable counter ({counter.removeprefix('none: ')})."}
    return {"counter": counter}


def _write_method(stored: StoredTrial, method: Mapping[str, str | None]) -> None:
    lines = (f"{key}: {' '.join(text.split())}\n" for key, text in method.items() if text)
    stored.raw.path(METHOD).write_text("".join(lines), encoding="utf-8")
