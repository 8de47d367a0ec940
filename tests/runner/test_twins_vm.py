# SPDX-License-Identifier: MIT
"""What is left of an effect once the sham's is taken out, on the emulated machine."""

import pytest

import smiscope_analysis as sa
from smiscope.targets import parse_targets
from smiscope_core.model import MS, SmiscopeError, parse_status
from support.driver_vm import OTHER_KERNELS

CSTATES = "vm:cstates=on"
DELAY = '{ name = "delay", generator = "delay", period = "2ms", duration = "110us" }'
CHIPSET = '{ name = "chipset", generator = "chipset", period = "1.5ms", duration = "110us" }'


def means(run):
    """Returns each condition's mean of each metric, and of the dose, from trials.csv."""
    trials = sa.trials(run)
    assert set(trials["status"]) == {"ok"}
    doses = trials.groupby("condition")[["smm_fraction", "smi_count", "elapsed_s"]].mean()
    return trials.pivot_table("value", "condition", "metric").join(doses)


@pytest.mark.full
@pytest.mark.vm
def test_net_of_the_sham_openssl_loses_its_time_in_smm(vm, run_plan):
    plan = f'blocks = 3\nworkloads = [{{ name = "openssl", seconds = 2 }}]\nconditions = [{DELAY}]'
    run = sa.load(run_plan(plan, vm()))
    found = means(run)
    speed, in_smm = found["throughput"], found["smm_fraction"]["delay"]
    gross, net = (1 - speed["delay"] / speed[other] for other in ("baseline", "delay (sham)"))
    print(f"in SMM {in_smm:.3%}, lost {gross:.3%}, net {net:.3%}")
    assert net == pytest.approx(in_smm, abs=0.0015)
    assert gross - in_smm > 0.003
    assert sa.effects(run).query("condition == 'delay'")["net_ratio"].iloc[0] == pytest.approx(
        1 - in_smm, abs=0.0015
    )
    assert found["smi_count"]["delay (sham)"] == found["smm_fraction"]["delay (sham)"] == 0


@pytest.mark.vm
def test_a_twin_is_armed_with_the_seed_and_offset_of_its_real_condition(vm, run_plan, tmp_path):
    (tmp_path / "trace.csv").write_text("start_us,length_us\n0,100\n900000,2000\n5000000,100\n")
    plan = f"""blocks = 1
        workloads = [{{ name = "idle", seconds = 1 }}]
        limits = [{{ metric = "elapsed", max = "5s" }}]
        conditions = [
        {{ name = "a", generator = "delay", period = "9ms", duration = "9us", timing = "random" }},
        {{ name = "b", generator = "delay", trace = "{tmp_path}/trace.csv", sham = true }},
        ]"""
    ends = {s.trial.condition: s.raw.window().end for s in sa.load(run_plan(plan, vm())).finished}
    for name, drawn in (("a", "seed="), ("b", "offset=")):
        real, twin = ends[name], ends[f"{name} (sham)"]
        assert drawn in real["settings"]
        assert twin["settings"] == real["settings"].replace("=delay", "=sham imitates=delay")
        assert int(twin["sham_fired"]) == pytest.approx(int(real["fired"]), rel=0.02)


@pytest.mark.full
@pytest.mark.vm(CSTATES)
def test_smis_wake_the_cpu_and_the_timer_alone_empties_the_deepest_state(vm, run_plan):
    plan = f"""blocks = 1
        probes = ["turbostat"]
        workloads = [{{ name = "idle", seconds = 4 }}]
        conditions = [{DELAY}, {CHIPSET}]"""
    run = sa.load(run_plan(plan, vm(CSTATES)))
    found = means(run)
    smis_per_s = found["smi_count"]["chipset"] / found["elapsed_s"]["chipset"]
    for source in ("cpuidle", "idle"):  # These are sysfs and turbostat.
        entries = found.filter(regex=f"^{source}_.*_entries$").sum(axis=1)
        extra, deepest = entries["chipset"] - entries["chipset (sham)"], found[f"{source}_c3"]
        print(source, extra, smis_per_s, deepest.to_dict())
        assert extra == pytest.approx(smis_per_s, rel=0.05)
        assert deepest["delay (sham)"] < 1
        assert min(deepest["baseline"], deepest["chipset (sham)"]) > 95
    assert [*found["cpuidle_c3"]] == pytest.approx([*found["idle_c3"]], abs=2)
    # Sleep, time in SMM and the sham's time awake must add up to the whole.
    asleep = found.filter(regex="_without_smm$").sum(axis=1)
    lost = asleep["chipset (sham)"] - asleep["chipset"]
    assert lost == pytest.approx(100 * found["smm_fraction"]["chipset"], abs=0.5)
    assert found.filter(regex=r"^cpuidle_c\d$").sum(axis=1)["chipset"] > 95
    net = sa.tables(run, "power")["power-net"].set_index("Condition")
    assert net["masked"].to_dict() == {"baseline": False, "delay": True, "chipset": False}
    assert net["wakeups_per_smi"]["chipset"] == pytest.approx(1, abs=0.05)
    assert not {"cpu_c6", "pkg_power", "busy"} & set(found.columns)
    for stored in run.finished:
        window = stored.raw.window()
        for edge, status in (("begin", window.begin), ("end", window.end)):
            counters = parse_status(stored.raw.text(f"cpuidle-{edge}.txt"))
            assert counters["state"] == status["state"], "the load was not as in the window"
            assert int(counters["now_ns"]) == pytest.approx(int(status["now_ns"]), abs=15 * MS)


@pytest.mark.full
@pytest.mark.vm
@pytest.mark.parametrize(
    "target", [f"{other},cstates=on" for other in ("vm:cpus=2", *OTHER_KERNELS)]
)
def test_every_cpu_sleeps_in_c3_on_every_kernel(vm, run_plan, target):
    listing = "cat /sys/devices/system/cpu/cpu*/cpuidle/state[1-9]/name"
    cpus = 2 if "cpus=2" in target else 1
    assert vm(target).shell.run(listing).text.split() == ["C1", "C2", "C3"] * cpus
    plan = 'blocks = 1\nprobes = ["turbostat"]\nworkloads = [{ name = "idle", seconds = 3 }]'
    found = means(sa.load(run_plan(plan, vm(target)))).loc["baseline"]
    print(found["cpuidle_c3"], found["idle_c3"])
    assert 90 < found["cpuidle_c3"] <= 100
    assert found["cpuidle_c3"] == pytest.approx(found["idle_c3"], abs=2)


def test_idle_states_are_refused_under_a_hypervisor():
    with pytest.raises(SmiscopeError, match="remove cstates or guest"):
        parse_targets(["vm:cstates=on,guest=kvm"])
