# SPDX-License-Identifier: MIT
"""Tries each code in turn, as one trial of a run, and remembers those that hung a machine."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from smiscope.session import Permits, Session, authorise, open_session
from smiscope.session.authorise import Confirm
from smiscope.session.driver import EVENTS, command_script
from smiscope.session.lock import CutOff, Fate
from smiscope.targets import Machine
from smiscope_core.cache import state_folder
from smiscope_core.model import Facts, MachineLost, Periodic, Result, Say, Trial
from smiscope_core.model.load import parse_code
from smiscope_core.model.options import ScanOptions
from smiscope_core.raw_files import EVENTS_FILE
from smiscope_core.store import Store, StoredTrial, write_durably

_RISK = (
    "A code means whatever the firmware's maker chose. An unknown one can hang the machine, cut "
    "its power, change firmware settings, or erase the flash so that it never boots again."
)


class Suspects:
    """These are the codes that a machine was given and never came back from.

    They are kept apart from any run, so that every later scan skips them wherever it is started.
    """

    def __init__(self, target: str, facts: Facts) -> None:
        # A code's meaning belongs to the firmware, so one hang warns all machines that share it.
        self._firmware = f"{facts.product}; {facts.bios}" if facts.bios else target
        digest = hashlib.sha256(self._firmware.encode()).hexdigest()[:16]
        self._folder = state_folder() / "scan" / digest
        self.on_trial: int | None = None

    def __contains__(self, code: int) -> bool:
        return self._path(code).exists()

    def add(self, code: int) -> None:
        """Records, durably, the code that is about to be tried."""
        if not self._folder.exists():
            self._folder.mkdir(parents=True)
            os.sync()
        self.on_trial = code
        write_durably(self._path(code), self._firmware)

    def clear(self) -> None:
        """Deletes the record of the code on trial, which the machine has survived."""
        assert self.on_trial is not None
        self._path(self.on_trial).unlink(missing_ok=True)
        os.sync()  # Or a later code's hang could bring this file back.
        self.on_trial = None

    def _path(self, code: int) -> Path:
        return self._folder / f"{code:#04x}"


def parse_codes(written: str) -> tuple[int, ...]:
    """Returns each code once, in the order written. Raises ValueError with the fix."""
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
    """Returns a new run, or the unfinished one that the same command left in `folder`."""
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
