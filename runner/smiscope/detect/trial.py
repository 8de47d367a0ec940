# SPDX-License-Identifier: MIT
"""One trial per machine: with the module if it can be had, else the spinner, else by counting."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from smiscope import agent
from smiscope.detect import counting, detector, host, spinner
from smiscope.detect.causes import Outcome, tracing
from smiscope.detect.consent import NOT_AGREED, agree_to_changes
from smiscope.detect.request import Request, Supervisor
from smiscope.detect.streaming import Greet
from smiscope.rimm.load import Supplier
from smiscope.run.hosting import meeting
from smiscope.session import Session, open_session
from smiscope.session.driver import (
    EVENTS,
    SIGNING_FIX,
    is_installed,
    load_driver,
    loaded_modules,
    locked_down,
    read_status,
)
from smiscope.targets import Machine, Target, connect, fan_out
from smiscope.targets.connection import connect_as_able, with_host
from smiscope.targets.machine import showing_consoles
from smiscope_core.model import SECOND, MachineLost, Notice, Replay, Result, SmiscopeError, Trial
from smiscope_core.model.detection import INJECTION, METHOD, UNKNOWN
from smiscope_core.store import EVENTS_FILE, Store, StoredTrial

_NOT_STARTED = "Interrupted before this machine was measured."


def create_run(
    folder: Path, request: Request, names: Sequence[str], injectors: Mapping[str, str] | None = None
) -> Store:
    if injectors and request.count_only:
        raise SmiscopeError(
            "A guest has no count of its host's SMIs. Give the host as --target, or leave out "
            "--count-only."
        )
    trials = [Trial(index=n, target=name, workload="detect") for n, name in enumerate(names, 1)]
    loads = [request.inject] if request.inject else []
    return Store.create(
        folder, "detect", "detect", request.record(), trials, loads=loads, injectors=injectors
    )


def measure_all(
    store: Store,
    targets: Sequence[Target],
    request: Request,
    supervisor: Supervisor,
    injector: Target | None = None,
) -> None:
    """Finishes every trial. Raises if no machine was measured, and then leaves no run behind."""
    trials = {stored.trial.target: stored for stored in store.trials()}

    def work(target: Target) -> None:
        if supervisor.stop.is_set():
            raise SmiscopeError(_NOT_STARTED)
        say = partial(supervisor.say, target.name)
        reach = partial(connect_as_able, may_ask=not request.without_module)
        with (
            (connect if request.inject and not injector else reach)(target, say) as reached,
            with_host(reached, injector, say) as machine,
        ):
            measure(machine, store, trials[target.name], request, supervisor)

    try:
        with store.writing():
            errors = {t.name: e for t, e in fan_out(targets, work, together=not injector) if e}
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


@dataclass
class _Method:
    """How a machine is measured."""

    agreed: bool
    """Whether the user allows modules and kprobes."""
    script: str | None = None
    """That prints the gaps; None where SMIs can only be counted."""
    facts: dict[str, str | None] = field(default_factory=dict)
    """For method.txt."""
    notices: list[Notice] = field(default_factory=list)


def measure(
    machine: Machine, store: Store, stored: StoredTrial, request: Request, supervisor: Supervisor
) -> None:
    say = partial(supervisor.say, machine.name)
    with showing_consoles(machine), ExitStack() as stack:
        session = stack.enter_context(open_session(machine, say, lock=machine.as_root))
        store.record_facts(machine.name, session.facts)
        beside: AbstractContextManager[Greet | None] = nullcontext()
        load, bins = request.inject, Supplier(session)
        if machine.host:
            injector = stack.enter_context(open_session(machine.host, say))
            store.record_facts(machine.host.name, injector.facts)
            steps = host.prepare(injector, request, supervisor.permits)
            beside = host.beside(injector, steps, session, stored.raw_of("injector"))
            request, bins = replace(request, inject=None), Supplier(injector)
        method = _choose(session, request, supervisor)
        if machine.host:
            if not method.script:
                raise SmiscopeError(f"No gaps can be timed there: {method.facts['no_lengths']}")
            method.script = f"{meeting(session.facts)} || exit\n{method.script}"
        if supervisor.stop.is_set():
            raise SmiscopeError(_NOT_STARTED)
        bins.supply(load, request.duration_ns / SECOND)
        method.facts["modules"] = " ".join(loaded_modules(session.shell))
        stored.start()
        _write_status(stored, METHOD, method.facts)
        try:
            with _causes(session, request, stored, method) as causes, beside as greet:
                _observe(session, request, stored, supervisor, method, greet)
            method.facts |= {
                "no_causes": causes.no_causes,
                "traced": " ".join(sorted(causes.kinds)),
            }
        finally:
            _write_status(stored, METHOD, method.facts)
        if isinstance(request.inject, Replay):
            stored.raw.path(EVENTS_FILE).write_bytes(session.shell.run(f"cat {EVENTS}").stdout)
        method.notices += bins.collect(stored.raw_of("injector"))
        if supervisor.stop.is_set():
            method.notices.append(Notice("Interrupted: the figures cover the time until then."))
        stored.finish(Result(notices=(*method.notices, *causes.notices)))


def _choose(session: Session, request: Request, supervisor: Supervisor) -> _Method:
    agreed = agree_to_changes(session, request, supervisor.permits)
    if request.count_only:
        return _Method(agreed, facts={"no_lengths": "--count-only was given."})
    no_module = "--without-module was given." if request.without_module else _load(session, agreed)
    if not no_module:
        return _Method(agreed, detector.by_module(session, request))
    try:
        script, notices = spinner.by_spinner(session, request)
    except spinner.CannotSpin as error:
        session.say("Nor can the spinner run, so SMIs will only be counted")
        return _Method(agreed, facts={"no_lengths": f"{no_module} {error}"})
    return _Method(agreed, script, {"no_module": no_module}, notices)


def _load(session: Session, agreed: bool) -> str | None:
    """Returns why the module cannot be had, if so."""
    if session.machine.as_root and not agreed:
        session.say("Timing pauses from user space; --yes allows the module and kprobes")
        return "Loading it was not agreed, which --yes does."
    try:
        if not session.machine.as_root:
            raise SmiscopeError("Loading it needs root.")
        # A module that is loaded already may be raising SMIs at its owner's wish.
        if read_status(session.shell):
            return None
        if locked_down(session.facts) and not is_installed(session.shell):
            raise SmiscopeError(SIGNING_FIX)
        load_driver(session)
    except MachineLost:
        raise
    except SmiscopeError as error:
        session.say("The module cannot be loaded, so pauses will be timed from user space")
        return str(error)
    return None


def _causes(
    session: Session, request: Request, stored: StoredTrial, method: _Method
) -> AbstractContextManager[Outcome]:
    if request.no_causes or request.count_only or session.machine.host:
        return nullcontext(Outcome())
    if session.machine.as_root and not method.agreed:
        return nullcontext(Outcome(NOT_AGREED))
    return tracing(session, stored.raw)


def _observe(
    session: Session,
    request: Request,
    stored: StoredTrial,
    supervisor: Supervisor,
    method: _Method,
    greet: Greet | None,
) -> None:
    progress = partial(supervisor.progress, session.machine.name)
    arguments = (session, request, stored.raw, supervisor.stop, progress)
    totals: dict[str, str] = {}
    if method.script:
        method.notices += detector.watch(*arguments, method.script, totals, greet)
        if session.facts.in_guest:
            method.facts |= {key: totals.get(key) for key in ("steal_begin", "steal_end")}
    else:
        tally = counting.Tally(session.facts)
        wants_msr = counting.needs_msr_module(session)
        # Where counting is only the last resort, the question did not name that module.
        may_load_msr = wants_msr and method.agreed and request.count_only
        tally.msr_declined = wants_msr and not may_load_msr
        try:
            method.notices += counting.count(*arguments, tally, may_load_msr)
        finally:
            method.facts |= {"counter": tally.name, "no_count": tally.no_count}
    status = read_status(session.shell)
    if request.inject or status.get("state") == "running":
        _write_status(stored, INJECTION, status)
    method.notices += _generator_notices(request, status)
    if kind := totals.get("counter"):
        method.facts["counter"] = agent.COUNTERS.get(kind)
        if totals["smi_count"] == UNKNOWN:
            method.facts["no_count"] = agent.no_counter(kind, as_root=session.machine.as_root)
    elif method.script:
        method.facts |= _counter_of(status)


def _generator_notices(request: Request, status: Mapping[str, str]) -> list[Notice]:
    if request.inject is None and status.get("state") == "running":
        return [Notice(f"smidriver was itself injecting: {status.get('settings')}.")]
    if request.inject and status.get("stopped_by") not in ("stop", "timeout", None):
        text = f"The injection ended early ({status['stopped_by']})."
        return [Notice(text, "See dmesg, and measure again.", blocks_pass=True)]
    return []


def _counter_of(status: Mapping[str, str]) -> dict[str, str]:
    counter = status.get("counter", "")
    if counter.startswith("none: "):
        return {"no_count": f"there is no usable counter ({counter.removeprefix('none: ')})."}
    return {"counter": counter}


def _write_status(stored: StoredTrial, name: str, status: Mapping[str, str | None]) -> None:
    lines = (f"{key}: {' '.join(text.split())}\n" for key, text in status.items() if text)
    stored.raw.path(name).write_text("".join(lines), encoding="utf-8")
