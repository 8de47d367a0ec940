# SPDX-License-Identifier: MIT
"""Tries each code in turn, as one trial of a run."""

import re
from collections.abc import Sequence
from pathlib import Path

from smiscope.scan.suspects import Suspects
from smiscope.session import Permits, Session, authorise, open_session
from smiscope.session.authorise import Confirm
from smiscope.session.driver import EVENTS, command_script
from smiscope.session.lock import CutOff, Fate
from smiscope.targets import Machine
from smiscope_core.model import Facts, MachineLost, Periodic, Result, Say, Trial
from smiscope_core.model.load import parse_code
from smiscope_core.model.options import ScanOptions
from smiscope_core.raw_files import EVENTS_FILE
from smiscope_core.store import Store, StoredTrial

_RISK = (
    "A code means whatever the firmware's maker chose. An unknown one can hang the machine, cut "
    "its power, change firmware settings, or erase the flash so that it never boots again."
)


def parse_codes(written: str) -> tuple[int, ...]:
    """In the order written, each once. Raises ValueError with the fix."""
    codes: list[int] = []
    for part in re.sub(r"\s*-\s*", "-", written).replace(",", " ").split():
        first, dash, last = part.partition("-")
        low, high = parse_code(first), parse_code(last if dash else first)
        if low > high:
            raise ValueError(f"the range {part} runs backwards; write {last}-{first}")
        codes += range(low, high + 1)
    if not codes:
        raise ValueError("the list is empty; write one like 0x00,0x10-0x1f")
    return tuple(dict.fromkeys(codes))


def open_scan(folder: Path, target: str, codes: Sequence[int], repeats: int) -> Store:
    """A new run, or the unfinished one that the same command left in `folder`."""
    names = tuple(f"{code:#04x}" for code in codes)
    options = ScanOptions(target=target, codes=names, repeats=repeats).stored()
    if Store.exists(folder):
        store = Store.open(folder)
        if store.manifest.plan == options and not all(s.result for s in store.trials()):
            return store
    schedule = [
        Trial(index=index, target=target, workload="scan", condition=name)
        for index, name in enumerate(names, start=1)
    ]
    return Store.create(folder, "scan", "scan", options, schedule)


def scan(store: Store, machine: Machine, confirm: Confirm, say: Say, *, retry: bool) -> None:
    """Tries the codes that the run still lacks. To list a code is to allow it."""
    options = ScanOptions.of(store.manifest)
    names, repeats = options.codes, options.repeats
    loads = {
        name: Periodic.from_args(f"generator=blackbox period=1s code={name}") for name in names
    }

    def confirm_risk(name: str, facts: Facts, _loads: str) -> None:
        confirm(name, facts, f"  {repeats} SMIs with each of the codes {', '.join(names)}\n{_RISK}")

    suspects = None
    try:
        with open_session(machine, say, store.manifest.id) as session:
            authorise(session, loads, Permits(confirm_risk, codes=tuple(map(parse_code, names))))
            store.record_facts(machine.name, session.facts)
            suspects = Suspects(machine.name, session.facts)
            _try_each(store, session, suspects, repeats, retry)
    except KeyboardInterrupt:
        # Users also press Ctrl-C because the machine has hung.
        if suspects and suspects.on_trial is not None and session.find_fate() is Fate.SAME_BOOT:
            suspects.clear()
        raise
    except MachineLost as error:
        if not suspects or suspects.on_trial is None:
            raise
        code = f"{suspects.on_trial:#04x}"
        fate = error.fate if isinstance(error, CutOff) else None
        if fate is Fate.SAME_BOOT:
            suspects.clear()
            raise MachineLost(f"{error} The code {code} will be tried again.") from None
        blame = "The" if fate is Fate.RESTARTED else "Unless the link failed, the"
        raise MachineLost(
            f"{error} {blame} culprit is the code {code}, which later scans skip. Restart the "
            "machine if it has hung."
        ) from None


def _try_each(
    store: Store, session: Session, suspects: Suspects, repeats: int, retry: bool
) -> None:
    for stored in store.trials():
        if stored.result is not None:
            continue
        code = stored.trial.condition
        stored.start()
        if int(code, 16) in suspects and not retry:
            why = f"Skipped: an earlier scan never came back from {code}. --retry tries it again."
            session.say(why)
            stored.finish(Result(status="failed", error=why))
            continue
        session.say(f"Trying {code}")
        session.require_lock()
        suspects.add(int(code, 16))
        result = _try(session, stored, repeats)
        suspects.clear()
        stored.finish(result)


def _try(session: Session, stored: StoredTrial, repeats: int) -> Result:
    # The sleep keeps a hang that comes a little later from being blamed on the next code.
    script = f"""sync
for turn in $(seq {repeats}); do
    {command_script(f"once generator=blackbox code={stored.trial.condition}")}
    tail -n +$((turn > 1 ? 2 : 1)) {EVENTS} || exit
done
sleep 0.2"""
    done = session.shell.run(script, check=False)
    session.require_lock()  # A machine that reset itself may be answering again.
    if done.status:
        return Result(status="failed", error=done.stderr.strip() or "The driver refused it.")
    stored.raw.path(EVENTS_FILE).write_bytes(done.stdout)
    return Result()
