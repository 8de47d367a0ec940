# SPDX-License-Identifier: MIT
"""The safety gate of `run`, `budget`, `detect` and `scan`, and the question that it ends with."""

import json
import shlex
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope.cli.consent import Consent
from smiscope.session import Session
from smiscope.session.needs import gather_facts
from smiscope.targets import ScriptResult, fan_out, parse_targets
from smiscope.targets.connection import with_host
from smiscope.targets.machine import Machine
from smiscope_core.model import SECOND, Facts, SmiscopeError
from smiscope_core.store import Store

HARDWARE = Facts(platform="hardware")
LIGHT = "generator=delay period=100ms duration=1ms"
# A load, the flag that it needs, and the module's parameter that the flag becomes.
GUARDED = {
    "chipset": ("generator=chipset period=64ms", "--allow-chipset", "allow_chipset=1"),
    "code": ("generator=blackbox period=100ms code=0x13", "--allow-code 0x13", "allow_codes=0x13"),
    "long": ("generator=delay period=2500ms duration=2100ms", "--allow-heavy", "max_duration=64s"),
    "dense": ("generator=stall period=100ms duration=91ms", "--allow-heavy", "max_share=99"),
}


def arguments(command, load, folder, flags="", target="ssh://server"):
    common = ["--target", target, "--out", str(folder / "run"), *flags.split()]
    if command == "scan":
        return ["scan", "--codes", "0x13", *common]
    if command == "detect":
        return ["detect", "--inject", load, "--duration", "1s", *common]
    if command == "monitor":
        return ["monitor", "--inject", load, "--listen", "127.0.0.1:0", *common[:2], *common[4:]]
    keys = "".join('{} = "{}"\n'.format(*word.split("=")) for word in load.split())
    plan = folder / "plan.toml"
    plan.write_text(
        'blocks = 1\n[[workloads]]\nname = "command"\nrun = "sleep 3"\n'
        f'[[conditions]]\nname = "it"\n{keys}'
    )
    return ["run", str(plan), "--no-report", *common]


class PastTheGate(BaseException):
    pass


class Server:
    """A shell with an installed module, which answers as the module's parameters say."""

    def __init__(self, name):
        self.name, self.loaded_with, self.cleared = name, None, False

    def run(self, script, *_, **__):
        text = ""
        if "modprobe smidriver" in script:
            self.loaded_with = script
            heavy = "max_share=99" in script
            text = f"max_duration_ns: {(64 if heavy else 2) * SECOND}\n"
            text += f"max_share: {99 if heavy else 90}\n"
            text += "".join(f"can_{name}: yes\n" for name in ("delay", "stall", "blackbox"))
            text += f"can_chipset: {'yes' if 'allow_chipset=1' in script else 'no: not allowed'}\n"
        elif self.loaded_with:
            self.cleared = True
            raise PastTheGate
        return ScriptResult(0, text.encode(), "")


@pytest.fixture
def servers(monkeypatch, tmp_path):
    """Every target becomes a Server on hardware. These are those that were reached."""
    reached = []

    def connect(target, *_):
        reached.append(Server(target.name))
        return nullcontext(Machine(target.name, reached[-1], target.name))

    def open_session(machine, say, *_, **__):
        session = Session(machine, SimpleNamespace(poll=lambda: None), say, locked=False)
        return nullcontext(session)

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("smiscope.session.lock.gather_facts", lambda _: HARDWARE)
    reach(monkeypatch, connect)
    for module in ("run.loop", "detect.trial", "scan.scan", "monitor.watcher"):
        monkeypatch.setattr(f"smiscope.{module}.open_session", open_session)
    return reached


def reach(monkeypatch, connect):
    @contextmanager
    def connect_group(target, peers, say, injector):
        with connect(target) as reached, with_host(reached, injector, say) as machine:
            yield [machine]

    for module in ("run.loop", "cli.budget"):
        monkeypatch.setattr(f"smiscope.{module}.connect_group", connect_group)
    for module in ("detect.trial", "cli.scan", "monitor.watcher", "targets.connection"):
        monkeypatch.setattr(f"smiscope.{module}.connect", connect)
    monkeypatch.setattr(
        "smiscope.detect.trial.connect_preferring_root", lambda t, *_, **__: connect(t)
    )


def attempt(words):
    """The refusal, or None."""
    try:
        main(words, standalone_mode=False)
    except PastTheGate:
        return None
    except click.Abort:
        return "declined"
    except click.ClickException as error:
        return error.message
    raise AssertionError("It ended by itself.")


@pytest.mark.parametrize("case", GUARDED)
@pytest.mark.parametrize("command", ["run", "detect", "monitor"])
def test_each_flag_opens_its_own_guard_and_no_other(servers, tmp_path_factory, command, case):
    load, flag, parameter = GUARDED[case]
    others = " ".join({other for _, other, _ in GUARDED.values()} - {flag})
    refusal = attempt(arguments(command, load, tmp_path_factory.mktemp("no"), f"--yes {others}"))
    assert flag in refusal
    assert parameter not in (servers[0].loaded_with or "")
    assert (
        attempt(arguments(command, load, tmp_path_factory.mktemp("yes"), f"--yes {flag}")) is None
    )
    assert parameter in servers[1].loaded_with


@pytest.mark.parametrize("command", ["run", "detect", "scan", "monitor"])
def test_without_a_terminal_or_yes_nothing_is_raised(servers, tmp_path, command):
    refusal = attempt(arguments(command, LIGHT, tmp_path))
    assert "add --yes" in refusal
    assert ("erase the flash" if command == "scan" else LIGHT) in refusal
    assert not (tmp_path / "run").exists()
    assert servers[0].loaded_with is None
    assert attempt(arguments(command, LIGHT, tmp_path, "--yes")) is None


@pytest.mark.parametrize("command", ["detect", "monitor"])
def test_a_mix_is_asked_about_and_capped_as_a_whole(servers, tmp_path, command):
    first, second = (f"generator=stall period=100ms duration={ms}ms" for ms in (45, 47))

    def mixed(flags):
        return attempt([*arguments(command, first, tmp_path, flags), "--inject", second])

    assert f"{first} and {second} (mixed, 92% of the time)" in mixed("")
    assert "--allow-heavy" in mixed("--yes")
    assert mixed("--yes --allow-heavy") is None


def test_the_question_names_the_drivers_that_share_the_port(servers, tmp_path, monkeypatch):
    loaded = ["ext4", "dcdbas", "iTCO_wdt"]
    monkeypatch.setattr(
        sys.modules["smiscope.session.authorise"], "loaded_modules", lambda _: loaded
    )
    assert "rmmod dcdbas\n" in attempt(arguments("run", LIGHT, tmp_path))
    chipset = arguments("run", GUARDED["chipset"][0], tmp_path, "--allow-chipset")
    assert "rmmod dcdbas iTCO_wdt\n" in attempt(chipset)


@pytest.mark.parametrize("command", ["run", "detect"])
def test_the_gate_judges_a_guests_host_and_warns_of_its_other_guests(servers, tmp_path, command):
    refusal = attempt(arguments(command, LIGHT, tmp_path, "--injector ssh://host"))
    assert refusal.count("ssh://host is a real machine") == 1
    assert "Every guest on ssh://host will be paused" in refusal
    heavy = arguments(command, GUARDED["long"][0], tmp_path, "--injector ssh://host --yes")
    assert "ssh://host cannot take" in attempt(heavy)
    assert {server.name for server in servers if server.loaded_with} == {"ssh://host"}


def test_a_search_asks_once_about_the_heaviest_load_that_it_may_try(servers, tmp_path):
    words = f"budget control --period 1s --period 10s --target ssh://server --out {tmp_path}/run"
    refusal = attempt(words.split())
    assert "add --yes" in refusal
    assert "period=1s duration=900ms" in refusal
    assert "period=10s duration=2s" in refusal
    assert not (tmp_path / "run").exists()
    assert attempt([*words.split(), "--yes"]) is None
    assert "max_share" not in servers[1].loaded_with


@pytest.fixture
def answers(monkeypatch):
    """What the user is going to type."""
    typed = []
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: typed.pop(0))
    return typed


@pytest.mark.parametrize("command", ["run", "detect"])
@pytest.mark.parametrize("first", ["n", "", "y"])
def test_one_answer_holds_for_every_host(servers, answers, tmp_path, command, first):
    answers += [first, "y", "y", "y"]
    ended = attempt(arguments(command, LIGHT, tmp_path, target="ssh://node[1-4]"))
    assert len(answers) == 3
    assert ended == (None if first == "y" else "declined")
    assert any(server.cleared for server in servers) == (first == "y")
    assert first == "y" or not (tmp_path / "run").exists()


def test_a_no_holds_for_every_load_and_machine(answers):
    answers += ["n", "y"]
    consent, cleared = Consent(yes=False), []

    def work(target):
        try:
            consent(target.name, HARDWARE, f"the load of {target.name}")
            cleared.append(target.name)
        except click.Abort:
            pass

    fan_out(parse_targets(["ssh://node[1-4]"]), work)
    assert (cleared, answers) == ([], ["y"])
    with pytest.raises(click.Abort):
        consent("vm", Facts(platform="emulated"), "5ms")


@pytest.mark.parametrize("answer", ["y", "n", ""])
def test_changes_to_the_kernel_are_asked_about_once(answers, answer):
    answers += [answer, "y"]
    consent = Consent(yes=False)
    given = [consent.may_instrument(name, HARDWARE, "load it") for name in ("one", "two")]
    assert (given, answers) == ([answer == "y"] * 2, ["y"])


def test_only_real_machines_are_asked_about():
    Consent(yes=False)("vm", Facts(platform="emulated"), "5ms")
    Consent(yes=True)("server", HARDWARE, "5ms")
    for platform in ("hardware", "virtual", "unknown"):
        with pytest.raises(SmiscopeError, match=r"(?s)server.*5ms.*--yes"):
            Consent(yes=False)("server", Facts(platform=platform), "5ms")


def test_the_command_offered_for_resuming_keeps_the_flags(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    def offered(words):
        return shlex.split(attempt(words).partition("go on with: ")[2])

    monkeypatch.setattr("smiscope.cli.run.run_targets", interrupted)
    flags = "--yes --allow-chipset --allow-heavy --allow-code 0x13 --allow-code 0x20"
    words = arguments("run", LIGHT, tmp_path, flags, "ssh://node[1-4]")
    head = ["smiscope", *words[:2], "--out", str(tmp_path / "run"), "--resume"]
    assert offered(words) == [*head, "--no-report", *flags.split()]
    narrowed = ["--target", "ssh://node[2-3]"]
    assert offered([*head[1:], *narrowed, "--skip-cut"]) == [*head, *narrowed]


@pytest.mark.vm
@pytest.mark.parametrize(
    ("command", "case"),
    [("run", "chipset"), ("detect", "code"), ("run", "long"), ("detect", "dense")],
)
def test_the_flags_reach_the_real_module(vm, tmp_path, monkeypatch, command, case):
    def as_hardware(shell):
        return gather_facts(shell).model_copy(update={"platform": "hardware"})

    guest = vm()
    monkeypatch.setattr("smiscope.session.lock.gather_facts", as_hardware)
    reach(monkeypatch, lambda *_: nullcontext(guest))
    load, flag, _ = GUARDED[case]

    def invoke(flags):
        words = arguments(command, load, tmp_path, f"--yes {flags}", "vm")
        return CliRunner().invoke(main, words, catch_exceptions=False)

    def smis():
        return int(guest.shell.run("modprobe msr; rdmsr -u 0x34").text)

    before = smis()
    refused = invoke("")
    assert (refused.exit_code, smis()) == (1, before)
    assert flag in refused.output
    assert invoke(flag).exit_code in (0, 3)
    trials = Store.open(tmp_path / "run").trials()
    assert {stored.result.status for stored in trials} == {"ok"}
    if case == "dense":
        assert " 91" in trials[0].raw.text("gaps.txt")
    else:
        assert smis() > before


@pytest.mark.vm
@pytest.mark.parametrize(
    ("flags", "method", "kernel_changes"),
    [
        ("", "spinner", ""),
        ("--count-only", "count", ""),
        ("--yes", "module", "smidriver smiscope_calls"),
    ],
)
def test_detect_leaves_a_real_kernel_alone_unless_agreed(
    vm, tmp_path, monkeypatch, flags, method, kernel_changes
):
    def as_hardware(shell):
        return gather_facts(shell).model_copy(update={"platform": "hardware"})

    guest = vm()
    monkeypatch.setattr("smiscope.session.lock.gather_facts", as_hardware)
    reach(monkeypatch, lambda *_: nullcontext(guest))
    look = "cat /proc/modules /sys/kernel/tracing/kprobe_events 2> /dev/null"
    look += " | grep -owE 'smidriver|^msr|smiscope_calls' | sort -u; :"
    words = ["detect", "--target", "vm", "--duration", "1s", "--during", look, "--json"]
    guest.shell.run("modprobe -r msr")
    try:
        done = CliRunner().invoke(main, [*words, "--out", str(tmp_path / "run"), *flags.split()])
    finally:
        guest.shell.run("modprobe msr")
    seen = Store.open(tmp_path / "run").trials()[0].raw.text("during.txt")
    assert (json.loads(done.stdout)["method"], seen.split()) == (method, kernel_changes.split())
    assert done.exit_code == 0
