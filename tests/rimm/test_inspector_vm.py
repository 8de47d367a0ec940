# SPDX-License-Identifier: MIT
"""The real Inspector, in SMM of the emulated machine."""

import hashlib
import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope.rimm import costs, runs
from smiscope.rimm.backend import Backend
from smiscope.rimm.channel import carry
from smiscope.rimm.checks import choose
from smiscope.rimm.kernel import read_symbols
from smiscope.session import Permits, authorise, open_session
from smiscope.targets.files import send_archive
from smiscope_analysis import effects, load, tables
from smiscope_analysis.readers.inspection import own_files, read_bins
from smiscope_analysis.stats.inspection import figures
from smiscope_core.model import SECOND, Build, Periodic, SmiscopeError, Trial
from smiscope_core.rimm.sealing import (
    BinStatus,
    Command,
    Order,
    TaskStatus,
    key_message,
)
from smiscope_core.store import Store
from support.cli import finish, start

NEHALEM, MODERN = "vm:firmware=rimm", "vm:firmware=rimm,cpu=max,cmdline=pti=on"
pytestmark = [pytest.mark.full, pytest.mark.vm]
ALLOWED = Permits(lambda *_: None)


def pace(duration, period):
    return Periodic.from_words(f"generator=integrity duration={duration} period={period}")


@pytest.fixture
def backend(vm, target):
    with open_session(vm(target), print) as session:
        authorise(session, {"Bins": pace("5s", "6s")}, ALLOWED)
        yield Backend(session, pace("1ms", "10ms"))


def checked(guest, folder, during=None, only=(), path=None, budget="1500us", **more):
    choice = choose(path, only, published=more.pop("published", False))
    request = runs.Request(choice, pace(budget, "15ms"), during, **more)
    trial = Trial(index=1, target=guest.name, workload="check")
    store = Store.create(folder / "run", "rimm", "rimm-check", {"bin": budget}, [trial])
    runs.check(store, guest, request, ALLOWED, print, print)
    return figures(load(store.folder))


def tamper(guest):
    source = (Path(__file__).parents[1] / "support/tamper.c").read_bytes()
    script = 'make -C "$KDIR" M="$PWD" modules && cp tamper.ko out'
    build = Build("tamper", {"tamper.c": source, "Kbuild": b"obj-m := tamper.o\n"}, script)
    send_archive(guest.shell, guest.builder.archive(build, print).read_bytes(), "/opt/tamper")
    return "insmod /opt/tamper/tamper.ko"


def address_of(guest, symbol):
    return int(guest.shell.run(f"grep -m 1 ' {symbol}$' /proc/kallsyms").text.split()[0], 16)


def in_the_guest(shell, memory):
    """The SHA-256 of kernel memory, by way of /proc/kcore as readelf finds it."""
    rows = [line.split() for line in shell.run("readelf -lW /proc/kcore").text.splitlines()]
    loads = ([int(row[n], 16) for n in (1, 2, 4)] for row in rows if row[:1] == ["LOAD"])
    skip = next(
        at + memory.start - start for at, start, size in loads if 0 <= memory.start - start < size
    )
    read = f"dd if=/proc/kcore bs=1M iflag=skip_bytes,count_bytes skip={skip} count={len(memory)}"
    return shell.run(f"{read} | sha256sum").text.split()[0]


@pytest.mark.parametrize("target", [NEHALEM, MODERN])
def test_all_kernel_text_hashes_alike_in_smm_and_in_the_guest_while_a_program_runs(backend):
    shell = backend.session.shell
    text = read_symbols(shell, only_text=True).text
    if "pti=on" in backend.session.facts.cmdline:
        assert " pti " in shell.run("grep -m 1 flags /proc/cpuinfo").text
    order = Order(Command.VIRTUAL, 100, len(text), text.start)
    busy = "timeout 7 sh -c 'while :; do :; done'"
    (outcome,) = backend.send([[order]], pace("5s", "6s"), busy)
    assert outcome.answers[0].digest.hex() == in_the_guest(shell, text)


@pytest.mark.parametrize("target", [NEHALEM])
def test_what_may_be_read_and_what_may_not(backend):
    shell = backend.session.shell
    text = read_symbols(shell, only_text=True).text
    physical = int(shell.run("grep 'Kernel code' /proc/iomem").text.split("-")[0], 16)
    tseg = int(shell.run("setpci -s 0:0 0xac.l").text, 16) or (1 << 30) - (16 << 20)
    lstar = shell.run("rdmsr -c 0xc0000082").text
    wanted = {
        Order(Command.VIRTUAL, 100, 5000, text.start): TaskStatus.DONE,
        Order(Command.PHYSICAL, 100, 5000, physical): TaskStatus.DONE,
        Order(Command.MSR, 0, 0, 0xC000_0082): TaskStatus.DONE,
        Order(Command.VIRTUAL, 10, 50_000, text.start, 1): TaskStatus.DONE,
        Order(Command.VIRTUAL, 10, 50_000, text.start, 2): TaskStatus.DONE,
        Order(Command.VIRTUAL, 100, 64, 0): TaskStatus.UNMAPPED,
        Order(Command.VIRTUAL, 100, 64, 1 << 60): TaskStatus.UNMAPPED,
        Order(Command.VIRTUAL, 100, 64, 2**64 - 8): TaskStatus.INVALID,
        # The local APIC's page, as Linux maps it.
        Order(Command.VIRTUAL, 100, 64, 0xFFFF_FFFF_FF5F_D000): TaskStatus.FORBIDDEN,
        **{
            Order(Command.PHYSICAL, 100, 64, address): TaskStatus.FORBIDDEN
            for address in (0, 0x3_0000, 0xA_0000, tseg, (1 << 30) - 64, 0xFEE0_0000, 1 << 40)
        },
        Order(Command.MSR, 0, 0, 0x9E): TaskStatus.FORBIDDEN,
        Order(Command.REGISTER, 9, 0, 0): TaskStatus.INVALID,
        Order(Command.VIRTUAL, 100, len(text), text.start): TaskStatus.OUT_OF_TIME,
    }
    (outcome,) = backend.send([list(wanted)], pace("10ms", "100ms"))
    assert dict(zip(wanted, (a.status for a in outcome.answers), strict=True)) == wanted
    virtual, direct, msr, sample, other = (answer.digest for answer in outcome.answers[:5])
    assert virtual == direct
    assert msr == hashlib.sha256(int(lstar, 16).to_bytes(8, "little")).digest()
    assert sample != other


@pytest.mark.parametrize("target", [NEHALEM])
def test_ten_thousand_bad_bins(backend):
    rng, quick = random.Random(1), pace("500us", "2ms")
    text = read_symbols(backend.session.shell, only_text=True).text
    good = [Order(Command.VIRTUAL, 100, 64, text.start)]

    def wild():
        address = rng.choice(
            [rng.getrandbits(n) for n in (20, 30, 32, 64)] + [text.stop, 2**64 - 1]
        )
        operand = rng.choice([100, rng.randrange(101), rng.randrange(6), rng.getrandbits(16)])
        return Order(rng.randrange(7), operand, rng.getrandbits(rng.randrange(33)), address)

    (served,) = backend.seal([good])
    carry(backend.session, [served.message], quick)
    (fresh,) = backend.seal([good])
    bad = [(key_message(bytes(64)), {BinStatus.SECOND_KEY})]
    for _ in range(2000):
        changed = bytearray(fresh.message)
        changed[rng.randrange(len(changed))] ^= rng.randrange(1, 256)
        bad += [
            (bytes(changed), {BinStatus.FORGED, BinStatus.MALFORMED}),
            (fresh.message[: rng.randrange(1, 96)], {BinStatus.MALFORMED}),
            (rng.randbytes(rng.randrange(1, 1089)), {BinStatus.MALFORMED}),
            (served.message, {BinStatus.REPLAYED}),
        ]
    came = carry(backend.session, [message for message, _ in bad], quick)
    assert [
        r for r, (_, own) in zip(came, bad, strict=True) if r.status not in own or r.results
    ] == []

    outcomes = backend.send(
        [[wild() for _ in range(rng.randrange(1, 5))] for _ in range(2000)], quick
    )
    statuses = Counter(answer.status for outcome in outcomes for answer in outcome.answers)
    assert set(statuses) == set(TaskStatus)
    assert max(outcome.receipt.length_ns for outcome in outcomes) < 1_000_000
    assert backend.send([good], quick)[0].answers[0].status == TaskStatus.DONE


@pytest.mark.parametrize("target", [NEHALEM])
def test_a_bin_that_is_dropped_or_answered_by_an_old_result_has_none(backend):
    first, second = backend.seal([[Order(Command.REGISTER, 0, 0, 1)]] * 2)
    (receipt,) = carry(backend.session, [first.message], pace("1ms", "10ms"))
    assert [bool(o.answers) for o in backend.verify([first, second], [receipt])] == [True, False]
    assert backend.verify([second], [receipt])[0].answers is None


@pytest.mark.vm(NEHALEM)
def test_a_quiet_guest_gives_no_alert_and_bins_keep_their_budget(vm, tmp_path):
    found = checked(vm(NEHALEM), tmp_path)
    print(found)
    assert (found["changed"], found["missing"]) == ([], [])
    assert {one["check"] for one in found["checks"]} >= {"text", "rodata", "syscalls", "idt", "cr4"}
    assert found["within_budget"] >= 0.99
    assert found["longest_smi_us"] < 1650
    assert found["hashing_share"] >= 0.8


@pytest.mark.vm(MODERN)
def test_useful_bins_within_150_us(vm, tmp_path):
    found = checked(vm(MODERN), tmp_path, only=["syscalls", "idt", "text"], budget="150us")
    print(found)
    assert (found["sha_instructions"], found["aes_instructions"]) == (True, True)
    assert found["bytes"] / found["bins"] > 4096
    assert found["within_budget"] >= 0.99
    assert found["longest_smi_us"] < 165


@pytest.mark.vm(MODERN)
def test_tasks_that_overrun_are_cut_smaller(vm, tmp_path, monkeypatch):
    def hopeful(*args, calibrate=costs.calibrate):
        true = calibrate(*args)
        return replace(true, per_byte_ns=true.per_byte_ns / 1.1)

    monkeypatch.setattr(costs, "calibrate", hopeful)
    path = tmp_path / "checks.toml"
    path.write_text('[[checks]]\nname = "some"\nstart = "_stext"\nlength = "2MiB"\n')
    found = checked(vm(MODERN), tmp_path, only=["some"], path=path)
    lengths_ns = read_bins(own_files(load(tmp_path / "run"))).groupby("phase").length_ns.max()
    assert (found["changed"], found["missing"]) == ([], [])
    assert lengths_ns["given up"] > 1_500_000 >= lengths_ns[["provision", "measure"]].max()


@pytest.mark.vm("own")
def test_a_static_key_is_named_in_the_scheduler(tmp_path):
    during = "sysctl kernel.sched_schedstats=1"
    words = ["--target", "vm:firmware=rimm,cpu=max", "--during", during, "--out", tmp_path / "run"]
    status, printed = finish(start("rimm", "check", *words))
    assert (status, "static keys" in printed) == (3, True)
    changed = figures(load(tmp_path / "run"))["changed"]
    assert {one["check"] for one in changed} == {"text"}
    assert all(one["exact"] for one in changed)
    assert {"enqueue_entity", "__schedule", "try_to_wake_up"} & {one["symbol"] for one in changed}


@pytest.mark.vm(MODERN)
@pytest.mark.parametrize(
    ("check", "symbol", "offset"),
    [("idt", "idt_table", 16 * 0xEA + 12), ("rodata", "linux_banner", 1), ("cr0", None, 0)],
)
def test_a_harmless_change_is_found(vm, tmp_path, check, symbol, offset):
    guest = vm(MODERN)
    address = symbol and address_of(guest, symbol) + offset
    during = f"{tamper(guest)} " + (f"address={address}" if symbol else "cr0_bits=0x40000")
    try:
        found = checked(guest, tmp_path, during, published=True)
    finally:
        guest.shell.run("rmmod tamper", check=False)
    alerts = [(one["check"], one["address"], one["symbol"]) for one in found["changed"]]
    relative = address and f"_stext+{address - address_of(guest, '_stext'):#x}"
    assert alerts == [(check, relative, symbol)]
    assert "0xffffffff" not in next(tmp_path.rglob("tasks.csv")).read_text()
    outcomes = {one["check"]: one["outcome"] for one in found["checks"]}
    assert outcomes["text"] == ("not triggered" if check == "cr0" else "unchanged")


@pytest.mark.vm(MODERN)
def test_a_check_of_smram_is_refused_by_name(vm, tmp_path):
    path = tmp_path / "checks.toml"
    path.write_text('[[checks]]\nname = "smram"\nstart = 0xa0000\nlength = 64\nphysical = true\n')
    with pytest.raises(SmiscopeError, match="smram at 0xa0000 covers SMRAM"):
        checked(vm(MODERN), tmp_path, only=["smram"], path=path)


@pytest.mark.vm(MODERN)
def test_the_share_of_brief_changes_that_is_caught_is_the_models(vm, tmp_path):
    # Chance takes 300 changes out of their 95% range once in 20 runs, so 1,500 are held to it.
    # The rests vary over two whole passes, so that each change meets the schedule afresh.
    guest, changes, path = vm(MODERN), 1500, tmp_path / "checks.toml"
    path.write_text('[[checks]]\nname = "some"\nstart = "linux_banner"\nlength = "64KiB"\n')
    flicker = f"address={address_of(guest, 'linux_banner')} times={changes} hold_ms=40 rest_ms=210"
    during = f"{tamper(guest)} {flicker} && rmmod tamper"
    found = checked(guest, tmp_path, during, ["some"], path, "150us", watch_ns=700 * SECOND)
    (alert,) = found["changed"]

    words = "--watch 64KiB --budget 150us --share 1% --change 40ms --changes 300 --json"
    answer = CliRunner().invoke(
        main, ["rimm", "simulate", *words.split(), "--costs", f"{tmp_path}/run"]
    )
    model = json.loads(answer.stdout)
    print(alert, found["bins"], model)
    assert (
        0.1 < model["chance_seen_low"] <= alert["sightings"] / changes <= model["chance_seen_high"]
    )


@pytest.mark.vm(NEHALEM)
def test_a_workload_runs_under_real_checks(vm, run_plan):
    plan = (
        'blocks = 2\n[[workloads]]\nname = "openssl"\nseconds = 1\n[[conditions]]\nname = "bins"\n'
    )
    plan += 'generator = "integrity"\nperiod = "15ms"\nduration = "1500us"\n'
    run = load(run_plan(plan, vm(NEHALEM)))
    effect = effects(run).set_index(["metric", "condition"]).loc["throughput", "bins"]
    assert 0.09 < effect.smm_fraction <= 0.1
    assert effect.ratio == pytest.approx(1 - effect.smm_fraction, abs=0.01)
    assert not any(result.notices for _, result in run.outcomes)
    assert tables(run, "integrity")["integrity"].bytes_per_bin[0] > 8000
