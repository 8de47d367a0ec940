# SPDX-License-Identifier: MIT
"""Loads the kernel module on a locked machine, and gives it commands."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Literal

from smiscope.session.lock import Session
from smiscope.session.modules import require_kernel, unload_script
from smiscope.session.needs import install_advice, missing, module_needs
from smiscope.targets import Shell
from smiscope.targets.builder import driver_build
from smiscope_core.model import SECOND, Facts, MachineLost, SmiscopeError, last_lines, parse_status
from smiscope_core.model.load import MAX_SHARE_PERCENT, Load
from smiscope_core.model.times import format_time

CONTROL, STATUS, EVENTS = (f"/proc/smidriver/{name}" for name in ("control", "status", "events"))
_TRACE = "/proc/smidriver/trace"

# These mirror smi-driver/events.c.
_DEFAULT_EVENTS, _MAX_EVENTS = 16_384, 4_000_000

SIGNING_FIX = (
    "The kernel is locked down, as under Secure Boot, and loads only signed modules: "
    "docs/secure-boot.md shows how to sign and install this one."
)


def read_status(shell: Shell) -> dict[str, str]:
    """Returns the driver's status, which is empty if it is not loaded."""
    return parse_status(shell.run(f"cat {STATUS}", check=False).text)


def loaded_modules(shell: Shell) -> list[str]:
    return shell.run("cut -d ' ' -f 1 /proc/modules", check=False).text.split()


def locked_down(facts: Facts) -> bool:
    return facts.lockdown not in (None, "none")


def is_installed(shell: Shell) -> bool:
    """Tells whether the owner has installed the module, as by DKMS, so that modprobe finds it."""
    return not shell.run("modprobe --dry-run --quiet smidriver", check=False).status


def load_driver(
    session: Session,
    allow_chipset: bool = False,
    allow_codes: Sequence[int] = (),
    allow_heavy: bool = False,
    events: int = 0,
) -> dict[str, str]:
    """Loads the module until the session ends, and returns its status.

    It keeps the newest `events` pauses of each start, as far as it can.
    One that is loaded already is used as its owner loaded it, and stays.
    """
    name = session.machine.name
    require_kernel(session, "smidriver")
    if status := read_status(session.shell):
        if status.get("state") != "stopped":
            raise SmiscopeError(
                f"smidriver is already raising SMIs on {name}. Stop it: echo stop > {CONTROL}"
            )
        session.shell.run(session.undo_later(f"echo stop > {CONTROL}"))
        return status

    parameters = ["max_duration=64s", f"max_share={MAX_SHARE_PERCENT}"] if allow_heavy else []
    if allow_chipset:
        parameters.append("allow_chipset=1")
    if allow_codes:
        parameters.append("allow_codes=" + ",".join(f"{code:#04x}" for code in allow_codes))
    if events > _DEFAULT_EVENTS:
        parameters.append(f"max_events={min(events, _MAX_EVENTS)}")
    stop = f"[ ! -e {CONTROL} ] || echo stop > {CONTROL}"
    unload = session.undo_later(f"{stop}\n{unload_script('smidriver')}")
    load = shlex.join([*_load_command(session), *parameters])
    done = session.shell.run(f"{unload} && {load} && cat {STATUS}", check=False)
    if done.status:
        log = session.unguarded.run("dmesg | tail -n 3", check=False).text
        fix = SIGNING_FIX if locked_down(session.facts) else "`smiscope doctor` may say why."
        raise SmiscopeError(
            f"Cannot load smidriver on {name}:\n{last_lines(done.stderr + log)}\n{fix}"
        )
    return parse_status(done.text)


def _load_command(session: Session) -> list[str]:
    # An installed module may be signed, and needs no compiler.
    if is_installed(session.shell):
        return ["modprobe", "smidriver"]
    try:
        return ["insmod", f"{session.deliver(driver_build())}/smidriver.ko"]
    except MachineLost:
        raise
    except SmiscopeError:
        if absent := missing(session.shell, module_needs(session.shell, session.facts.kernel)):
            raise SmiscopeError(
                f"Cannot build smidriver: {session.machine.name} {install_advice(absent)}"
            ) from None
        raise


def explain_refusal(status: Mapping[str, str], load: Load) -> str | None:
    """Returns why the driver with this status would not take the load, and the fix."""
    outdated = f"no: that smidriver is too old to have {load.generator}. Install this version's."
    answer = status.get(f"can_{load.generator}", outdated)
    if answer != "yes":
        return answer.removeprefix("no: ")
    longest_ns, percent = int(status["max_duration_ns"]), int(status["max_share"])
    if load.longest_ns > longest_ns or load.share > percent / 100:
        return (
            f"it is over the driver's caps of {format_time(longest_ns)} at a time and {percent}% "
            "of the time, past which watchdogs may fire. --allow-heavy lifts them, unless "
            "smidriver is loaded already."
        )
    return None


def upload_trace(session: Session, load: Load | None) -> None:
    """Raises no pause. The driver keeps one trace, so this comes before each use of another."""
    if not (load and load.pauses) or session.trace == load.recording:
        return
    session.trace = None
    if session.shell.run(f"cat > {_TRACE}", load.pauses.for_driver(), check=False).status:
        status = read_status(session.shell)
        why, fix = status.get("error", "none"), ""
        if "trace_pauses" not in status or why == "none":
            why = "the loaded smidriver takes none. Install this version's, or unload it"
        elif int(status["max_share"]) < MAX_SHARE_PERCENT:
            fix = " --allow-heavy lifts the caps on time, unless smidriver is loaded already."
        # Our list has a line for each pause, but the user's file may not.
        why = why.partition(": ")[2] if why.startswith("line ") else why
        raise SmiscopeError(
            f"{session.machine.name} refuses the trace of {load.pauses.name}: {why}.{fix}"
        )
    session.trace = load.recording


def command_script(command: str, control: str = CONTROL, status: str = STATUS) -> str:
    """Returns shell that gives the driver a command, and exits with the reason if it is refused."""
    reason = f"sed -n 's/^error: /The driver refused: /p' {status} >&2"
    return f"echo {shlex.quote(command)} 2> /dev/null > {control} || {{ {reason}; exit 1; }}"


def lease_script(run: Literal["load", "detector"]) -> str:
    """Returns shell that ties the run just started to this shell and its children.

    The driver then stops it as soon as they have all gone, even by SIGKILL. It takes descriptor 5
    or 4. An installed smidriver from before leases has only the run's timeout.
    """
    file = f"/proc/smidriver/{run}_lease"
    return f"[ ! -e {file} ] || exec {5 if run == 'load' else 4}> {file}"


def start_script(load: Load, max_s: float, *, with_detector: bool = False) -> str:
    """Returns shell that starts a load which is needed for up to `max_s` seconds.

    The driver stops soon after that, even if the script is killed. The margin covers the steps
    around a measurement on a slow machine, and the difference between the clocks that time it.
    """
    timeout_ns = math.ceil(1.05 * max_s + 60) * SECOND
    return command_script(f"start {load.driver_args(timeout_ns, with_detector=with_detector)}")
