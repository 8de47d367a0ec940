# SPDX-License-Identifier: MIT
"""Real guests under KVM and Xen, inside the emulated machine."""

import json
from dataclasses import replace

import pytest

from smiscope.doctor import run_checks, survey
from smiscope.session.driver import STATUS
from smiscope_analysis import effects, findings, load, tables, trials
from smiscope_analysis.readers.host import host_of
from smiscope_core.model import MS
from smiscope_workloads import WORKLOADS
from support.cli import finish, start, wait_for
from support.detections import detect_on
from support.servers import as_servers, wait_until_tidy

pytestmark = [pytest.mark.full, pytest.mark.vm]
KVM, XEN = "vm:guest=kvm", "vm:guest=xen"
each_guest = pytest.mark.parametrize("target", [KVM, XEN])

OPENSSL = 'blocks = 2\n[[workloads]]\nname = "openssl"\nseconds = 2\n'
LOAD = '[[conditions]]\nname = "load"\ngenerator = "delay"\n'
TWELVE_PERCENT = f'{LOAD}period = "250ms"\nduration = "30ms"\n'


@each_guest
def test_openssl_loses_the_hosts_time_in_smm(vm, run_plan, target):
    guest = vm(target)
    run = load(run_plan(OPENSSL + TWELVE_PERCENT, guest))
    effect = effects(run).set_index(["metric", "condition"]).loc["throughput", "load"]
    print(effect, *findings(run, "guests"))
    assert effect.ratio == pytest.approx(0.88, abs=0.015)
    assert effect.smm_fraction == pytest.approx(0.12, abs=0.005)
    assert not any(result.notices for _, result in run.outcomes)
    assert guest.shell.run("lsmod | grep smidriver", check=False).text == ""


@pytest.mark.parametrize(
    ("target", "probe"), [(KVM, "ticks"), (KVM, "ticks-ftrace"), (XEN, "ticks")]
)
def test_a_burst_makes_late_ticks_that_are_put_down_to_the_host(vm, run_plan, target, probe):
    burst = f'{LOAD}period = "502ms"\nduration = "5ms"\nburst = 8\n'
    plan = f'probes = ["{probe}"]\n{OPENSSL.replace("blocks = 2", "blocks = 1")}{burst}'
    run = load(run_plan(plan, vm(target)))
    loaded = trials(run).query("condition == 'load'").set_index("metric").value
    print(loaded, *findings(run, "ticks"))
    # A timer interrupt that seems to hang through the burst puts the next off by as long again.
    assert 10_000 < loaded["tick_gap_max"] < 2 * 41_000 + 4_000
    assert "by an SMI of the host" in findings(run, "ticks")[0]
    # Under Xen the guest runs between the SMIs, and each takes 1.25 of its ticks' periods.
    assert loaded["ticks_missed"] >= 0.25 * 3 * 8
    assert tables(run, "ticks")["ticks"].set_index("condition").late_smi["load"] >= 3 * 2


@pytest.mark.vm(KVM)
def test_every_workload_runs_in_the_kvm_guest(vm, run_plan):
    own = {"command": 'run = "true"', "compile": "", "lmbench": ""}
    tables = (f'[[workloads]]\nname = "{n}"\n{own.get(n, "seconds = 1")}\n' for n in WORKLOADS)
    run = load(run_plan("blocks = 1\n" + "".join(tables), vm(KVM)))
    assert [result.error for _, result in run.outcomes if result.error] == []
    measured = trials(run).query("value > 0 and unit != 'count'")
    assert set(measured.workload) == set(WORKLOADS)


@pytest.mark.vm(KVM)
def test_doctor_names_the_hypervisor_and_trusts_no_counter(vm):
    checks = {check.name: check for check in run_checks(survey(vm(KVM)))}
    assert checks["hypervisor"].detail == "a guest of KVM"
    assert checks["SMI count"].works is False


@pytest.mark.vm(KVM)
def test_the_clocks_agree_with_kvms_own_offset(vm, run_plan):
    guest = vm(KVM)
    run = load(run_plan('blocks = 1\n[[workloads]]\nname = "idle"\nseconds = 1\n', guest))
    clocks = host_of(run.finished[0]).clocks
    offset = int(guest.host.shell.run("cat /sys/kernel/debug/kvm/*/vcpu0/tsc-offset").text)
    for reading in (clocks.host.first, clocks.host.last):
        truth_ns = clocks.guest.convert(reading["tsc"] + offset, "tsc")
        assert abs(clocks.on_guest(reading["raw_ns"]) - truth_ns) <= clocks.error_ns < 20 * MS


@pytest.mark.parametrize(("target", "name"), [(KVM, "KVM"), (XEN, "Xen (HVM)")])
def test_detect_splits_the_gaps_and_alone_counts_nothing(vm, tmp_path, target, name):
    guest = vm(target)
    found, _ = detect_on(
        guest, tmp_path / "with", "3s", "generator=delay period=250ms duration=30ms"
    )
    print(found)
    assert found["hypervisor"] == name
    assert found["smi_count"] == pytest.approx(12, abs=1)
    assert found["host"]["in_gaps"] >= found["smi_count"] - 2
    assert found["max_us"] == pytest.approx(30_000, abs=100)
    assert found["steal_ms"] is not None

    alone, _ = detect_on(replace(guest, host=None), tmp_path / "alone", "1s")
    assert (alone["smi_count"], alone["host"]) == (None, None)
    assert f"under {name}" in alone["warnings"][0]


@pytest.mark.vm(KVM)
def test_killing_the_guest_stops_the_load_and_the_run_resumes(boots, vm, tmp_path, monkeypatch):
    guest, plan, out = vm(KVM), tmp_path / "plan.toml", tmp_path / "run"
    host = guest.host
    plan.write_text(OPENSSL.replace("blocks = 2", "blocks = 1") + TWELVE_PERCENT)

    def in_the_loaded_trial():
        begun = [json.loads(path.read_text()) for path in out.glob("trials/*/started.json")]
        loaded = any(trial["condition"] == "load" for trial in begun)
        return loaded and "state: running" in host.shell.run(f"cat {STATUS}").text

    with as_servers([guest, host], tmp_path, monkeypatch):
        guest.shell.run("sync")
        words = ["run", plan, "--out", out, "--no-report"]
        running = start(*words, "--target", "ssh://node1", "--injector", "ssh://node2")
        wait_for(in_the_loaded_trial, running)
        host.shell.run("kill -KILL $(cat /run/guest.pid)")
        status, printed = finish(running)
        assert (status, "--resume" in printed) == (1, True)
        wait_until_tidy(host)
        assert host.shell.run(f"cat {STATUS}", check=False).status

        boots_so_far = guest.console().count("smiscope: ready")
        host.shell.run("sh /guest/start.sh")
        wait_for(lambda: guest.console().count("smiscope: ready") > boots_so_far)
        assert finish(start(*words, "--resume"))[0] == 0
    boots.release()
    dose = trials(load(out)).groupby("condition").smm_fraction.first()
    assert dose.to_dict() == pytest.approx({"baseline": 0, "load": 0.12}, abs=0.015)


@pytest.mark.vm("vm:guest=xen-dom0")
def test_dom0_raises_its_own_smis_and_has_no_counter(vm, run_plan):
    run = load(run_plan(OPENSSL + TWELVE_PERCENT, vm("vm:guest=xen-dom0")))
    assert run.facts("vm:guest=xen-dom0").hypervisor == "Xen (dom0)"
    effect = effects(run).set_index(["metric", "condition"]).loc["throughput", "load"]
    assert effect.ratio == pytest.approx(0.88, abs=0.015)
    assert trials(run).query("condition == 'baseline'").smi_count.isna().all()
