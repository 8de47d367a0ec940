# SPDX-License-Identifier: MIT
"""The trial loop, doctor and scan, on the shared VM."""

import json

import pandas as pd
import pytest

from smiscope.doctor import run_checks, survey
from smiscope.scan.scan import open_scan, scan
from smiscope.session import open_session
from smiscope.session.driver import load_driver
from smiscope_analysis import load
from smiscope_analysis.report.run_report import write_report
from smiscope_analysis.report.sections.scan import length_table
from smiscope_core.model import MachineLost, Need, SmiscopeError
from smiscope_core.store import Store
from smiscope_workloads.openssl import Openssl

pytestmark = pytest.mark.vm

RAISING_S = 7.7e-6
"""What the driver takes for each SMI, outside SMM: see docs/driver.md."""
AWKWARD_LOADS = {
    "densest": 'period = "2ms"\nduration = "1us"',
    "dense and heavy": 'period = "2ms"\nduration = "1.5ms"',
    "uneven": 'period = "700ms"\nduration = "330ms"',
    "over the end": 'period = "3.8s"\nduration = "900ms"',
    "bursts": 'period = "100ms"\nduration = "200us"\nburst = 50',
    "random": 'period = "50ms"\nduration = "10ms"\ntiming = "random"',
}


@pytest.mark.full
def test_openssl_loses_the_time_in_smm_under_any_load(vm, run_plan):
    # The heaviest load also gets a longer trial, which measures its loss more precisely.
    heavy = "dense and heavy"
    plan = """blocks = 1
        workloads = [{ name = "openssl" }, { name = "openssl", label = "longer", seconds = 6 }]
    """
    for name, keys in AWKWARD_LOADS.items():
        plan += f'[[conditions]]\nname = "{name}"\ngenerator = "delay"\nsham = false\n{keys}\n'
        plan += "" if name == heavy else 'workloads = ["openssl"]\n'
    page = write_report(load(run_plan(plan, vm())))
    effects = pd.read_csv(page.with_name("effects.csv")).set_index(["workload", "condition"])
    for name in AWKWARD_LOADS:
        effect = effects.loc["openssl", name]
        print(name, effect.ratio, 1 - effect.smm_fraction)
        assert effect.smi_count > 0
        raising = RAISING_S * effect.smi_count / 2  # of a trial of 2 s
        assert effect.ratio == pytest.approx(1 - effect.smm_fraction - raising, abs=0.008)
        effect = effects.loc["longer" if name == heavy else "openssl", name]
        assert effect.ratio == pytest.approx(1 - effect.smm_fraction, abs=0.01)


def test_failures_cost_no_other_trial_and_leave_nothing_behind(vm, run_plan, monkeypatch):
    odd = 'it\'s "$(touch /tmp/ran)" `touch /tmp/ran`'
    plan = f"""
        blocks = 1
        workloads = [
            {{ name = "command", label = "fails", run = "echo no such file >&2; exit 7" }},
            {{ name = "command", label = "stuck", run = "echo idling; sleep 999", timeout = "3s" }},
            {{ name = "command", label = "own timeout", run = "timeout 0.1 sleep 9" }},
            {{ name = "openssl" }},
            {{ name = "command", label = {json.dumps(odd)}, run = "sleep 99999d & sleep 1" }},
        ]
        conditions = [
            {{ name = {json.dumps(odd)}, generator = "delay", period = "100ms", duration = "1ms" }},
        ]
    """
    absent = Need("no-such-tool", "some-deb", "some-rpm")
    monkeypatch.setattr(Openssl, "needs", lambda _: (absent,))
    machine = vm()
    trials = Store.open(run_plan(plan, machine)).trials()
    errors = {stored.trial.workload: stored.result.error for stored in trials}
    assert "status 7" in errors["fails"]
    assert "no such file" in errors["fails"]
    assert "timed out after 3 s" in errors["stuck"]
    assert "failed with status 124" in errors["own timeout"]
    assert "idling" in errors["stuck"]
    assert "apt-get install some-deb" in errors["openssl"]
    windows = {s.trial.condition: s.raw.window() for s in trials if s.trial.workload == odd}
    assert (windows["baseline"].smi_count, errors[odd]) == (0, None)
    assert windows[odd].smi_count == windows[odd].fired >= 10
    left = "ls -d /tmp/ran /proc/smidriver /var/lib/smiscope*; pgrep -af 'slee[p] 999'"
    assert machine.shell.run(left, check=False).text == ""


def test_what_a_users_commands_leave_is_named_and_cannot_hang_the_run(vm, run_plan):
    plan = """
        blocks = 2
        [[workloads]]
        name = "command"
        # As servers do, it drops its environment, and keeps writing a log.
        before = '''[ -e $WORK/pid ] || {
            setsid env -i sh -c 'while echo alive; do sleep 1.0001; done' </dev/null >log 2>&1 &
            echo $! > $WORK/pid
        }'''
        run = '''kill -0 $(cat $WORK/pid) || exit
            setsid sleep 1000000 </dev/null >/dev/null 2>&1 &
            mkfifo events.txt; ln -s /etc/hostname link; echo 1 > kept; chmod 0 kept'''
        after = "echo no server to stop; exit 5"
    """
    machine = vm()
    machine.shell.run("setsid sleep 777777 </dev/null >/dev/null 2>&1 & echo $! > /run/bystander")
    for stored in Store.open(run_plan(plan, machine)).trials():
        assert (stored.result.status, stored.raw.text("kept")) == ("ok", "1\n")
        assert len(list(stored.raw.folder.iterdir())) == len(stored.raw.names())
        after, left_out = (notice.text for notice in stored.result.notices)
        assert "status 5" in after
        assert "no server to stop" in after
        assert set(left_out.partition(": ")[2].rstrip(".").split(", ")) == {"events.txt", "link"}
    assert machine.shell.run("pgrep -af 'slee[p] 1[.0]0'", check=False).text == ""
    machine.shell.run("kill $(cat /run/bystander)")


def test_every_pause_of_a_long_dense_trial_is_listed(vm, run_plan):
    plan = """
        blocks = 1
        workloads = [{ name = "idle", seconds = 4 }]
        [[conditions]]
        name = "dense"
        generator = "stall"
        period = "200us"
        duration = "1us"
        sham = false
    """
    trials = Store.open(run_plan(plan, vm())).trials()
    raw = next(stored.raw for stored in trials if stored.trial.condition == "dense")
    assert len(raw.text("events.txt").splitlines()) > 4 * 5000
    assert raw.window().end["dropped"] == "0"


def test_a_changed_clocksource_and_kernel_warnings_are_recorded(vm, run_plan):
    source = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
    machine = vm()
    usual = machine.shell.run(f"cat {source}").text.strip()
    plan = f"""
        blocks = 1
        [[workloads]]
        name = "command"
        run = '''
            echo '<4>a made-up warning' > /dev/kmsg; echo acpi_pm > {source}
        '''
    """
    try:
        (stored,) = Store.open(run_plan(plan, machine)).trials()
    finally:
        machine.shell.run(f"echo {usual} > {source}")
    texts = " ".join(notice.text for notice in stored.result.notices)
    assert f"from {usual} to acpi_pm" in texts
    assert "a made-up warning" in texts


def test_one_run_at_a_time_holds_a_machine(vm):
    machine = vm()
    with open_session(machine, print), pytest.raises(SmiscopeError, match="Another smiscope holds"):
        open_session(machine, print).__enter__()
    with open_session(machine, print) as session:
        assert (session.facts.platform, session.facts.clock) == ("emulated", "exact")
        assert (session.facts.hz, session.facts.online_cpus) == (250, "0")
        assert session.facts.rt_throttling is True


def test_doctor_changes_nothing_and_agrees_with_the_driver(vm):
    machine = vm()
    checks = run_checks(survey(machine))
    assert machine.shell.run("ls -d /proc/smidriver", check=False).status
    assert {c.name for c in checks if c.works is False} == {"turbostat", "cpuidle"}
    systemtap = next(check for check in checks if check.name == "systemtap")
    assert systemtap.detail == "its makers tested it up to Linux 6.9-rc0"
    with open_session(machine, print) as session:
        status = load_driver(session, allow_chipset=True)
    generators = {check.name: check.works for check in checks if check.area == "generator"}
    assert generators == {name: status[f"can_{name}"] == "yes" for name in generators}


def test_a_scan_names_and_then_skips_the_code_that_it_died_on(vm, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    codes = (0x00, 0x02, 0x10, 0x11)
    machine = vm()
    argv = machine.shell.argv

    def dying(script):
        if "code=0x10" in script:
            raise MachineLost("vm has stopped answering.")
        return argv(script)

    def go():
        store = open_scan(tmp_path / "run", "vm", codes, 3)
        scan(store, machine, lambda *_: None, print, retry=False)

    with monkeypatch.context() as patch:
        patch.setattr(machine.shell, "argv", dying)
        with pytest.raises(SmiscopeError, match="culprit is the code 0x10"):
            go()
    go()
    done = load(tmp_path / "run")
    table = length_table(done).shown().set_index("Code")
    assert list(table["SMIs"]) == ["3", "", "", "3"]
    assert "ACPI_ENABLE" in table["Note"]["0x02"]
    assert "never came back from 0x10" in table["Note"]["0x10"]
    assert (write_report(done).parent / "figures/scan.png").exists()
