# SPDX-License-Identifier: MIT
"""What `rimm check` makes of an Inspector's answers, with a stub in the Inspector's place."""

import itertools
from types import SimpleNamespace

import pytest

from smiscope.rimm import costs
from smiscope.rimm.backend import Outcome
from smiscope.rimm.channel import Receipt
from smiscope.rimm.checks import CheckSpec, choose
from smiscope.rimm.diagnosis import Diagnosis
from smiscope.rimm.kernel import Symbols
from smiscope.rimm.pieces import decompose, measurable, memory_of
from smiscope.rimm.watch import watch
from smiscope_core.model import MS, SECOND, US, Periodic, SmiscopeError
from smiscope_core.rimm.sealing import Answer, TaskStatus
from smiscope_core.rimm.tasks import CostModel

TEXT = 0xFFFF_FFFF_9A20_0000
NAMES = ("_stext", "_etext", "__start_rodata", "sys_call_table", "__end_rodata", "idt_table")
SYMBOLS = Symbols("".join(f"{TEXT + n * 10**6:x} T {name}\n" for n, name in enumerate(NAMES)))
PACE = Periodic.from_args("generator=integrity duration=1500us period=10ms")
DONE, LATE = TaskStatus.DONE, TaskStatus.OUT_OF_TIME


class Inspector:
    """Answers Bin number n with `status(n)`, or not at all for None, and stops after `max_bins`."""

    def __init__(self, status, length_ns=200 * US, max_bins=None):
        self.session = SimpleNamespace(machine=SimpleNamespace(name="box"))
        self.inspector = {"sha": "1", "max_bytes": "1000000"}
        self.status, self.length_ns, self.max_bins = status, length_ns, max_bins

    def send(self, bins, pace, meanwhile=None):
        receipt = Receipt(1, self.length_ns, (), b"")
        return [
            Outcome(orders, receipt, self.status(n) and [Answer(self.status(n), b"")] * len(orders))
            for n, orders in enumerate(itertools.islice(bins, self.max_bins))
        ]


def diagnosis_of(inspector):
    """It has 100 Tasks, each of which fills a Bin."""
    check = CheckSpec(name="some", start="_stext", length=100 * 8192)
    pieces = decompose(check, SYMBOLS, CostModel(100, 0), 819_200)
    assert len(pieces) == 100
    return Diagnosis(inspector, PACE, 819_200, pieces, lambda *_: None)


@pytest.mark.parametrize(
    ("status", "length_ns", "message"),
    [
        (TaskStatus.FORBIDDEN, 200 * US, "may not read the kernel's text.*mem_encrypt=off"),
        (TaskStatus.UNMAPPED, 200 * US, "does not find the kernel's text"),
        (None, 200 * US, "no authentic Result"),
        (LATE, 200 * US, "too often cut short"),
        (DONE, 200 * US, "too uneven"),
        (LATE, 2 * MS, r"No Task fits a Bin of 1.5 ms on box. Allow 2.2\d* ms"),
    ],
)
def test_a_longer_bin_is_advised_only_where_it_would_help(status, length_ns, message):
    with pytest.raises(SmiscopeError, match=message):
        costs.calibrate(Inspector(lambda _: status, length_ns), PACE, SYMBOLS.text)


def test_errors_hide_where_the_kernel_is():
    diagnosis = diagnosis_of(Inspector(lambda n: TaskStatus.UNMAPPED if n == 2 else DONE))
    with pytest.raises(SmiscopeError, match=r"some at _stext\+0x4000 covers an address that is"):
        diagnosis.provision(SYMBOLS)
    with pytest.raises(SmiscopeError, match=r"from _stext\+0xf4240 to _stext\+0x0\."):
        memory_of(CheckSpec(name="back", start="_etext", end="_stext"), SYMBOLS)


@pytest.mark.parametrize(
    ("status", "max_bins", "seconds", "doubt", "missing"),
    [
        (lambda n: DONE, None, 10, None, 0),
        (lambda n: DONE, 999, 10, None, 0),
        (lambda n: LATE if n % 151 == 0 else DONE, None, 10, None, 0),
        (lambda n: LATE, None, 0.01, "1 ran out of time", 0),
        (lambda n: LATE, None, 10, "1,000 ran out of time", 100),
        (lambda n: LATE if 500 <= n < 520 else DONE, None, 10, "20 ran out of time", 0),
        (lambda n: LATE if n % 100 == 7 else DONE, None, 10, None, 1),
        (lambda n: DONE, 0, 10, "only 0 of the 1,000 Bins", 0),
        (lambda n: DONE, 950, 10, "only 950 of the 1,000 Bins", 0),
    ],
)
def test_a_watch_counts_only_if_it_measured(status, max_bins, seconds, doubt, missing):
    inspector = Inspector(lambda _: DONE)
    diagnosis = diagnosis_of(inspector)
    diagnosis.provision(SYMBOLS)
    inspector.status, inspector.max_bins = status, max_bins
    notices = list(watch(diagnosis, round(seconds * SECOND), None))
    assert [doubt in one.text and one.blocks_pass for one in notices] == ([True] if doubt else [])
    assert (len(diagnosis.missing), len(diagnosis.sightings)) == (missing, 0)


@pytest.mark.parametrize(
    ("features", "left_out", "reason"),
    [
        (set(), [], ""),
        ({"kvm_intel"}, ["lstar"], "kvm_intel is loaded"),
        ({"fred"}, ["idtr", "lstar", "idt"], "entered by FRED"),
        ({"fred", "kvm_intel"}, ["idtr", "lstar", "idt"], "entered by FRED"),
    ],
)
def test_a_check_that_would_mislead_is_left_out_with_its_reason(features, left_out, reason):
    asked = choose(None, (), published=True)
    choice, notices = measurable(asked, SYMBOLS, features)
    assert [one.name for one in asked.checks if one not in choice.checks] == left_out
    assert [one.text.split(":")[0] for one in notices] == [
        f"The Check {name} is left out" for name in left_out
    ]
    assert all(reason in one.text for one in notices)
    assert {*itertools.chain(*choice.stages())} == {one.name for one in choice.checks}


def test_a_check_that_was_named_is_never_left_out():
    asked = choose(None, ["lstar"], published=False)
    choice, (notice,) = measurable(asked, SYMBOLS, {"kvm_intel"})
    assert (choice, "can mislead" in notice.text) == (asked, True)
    with pytest.raises(SmiscopeError, match=r"idt has no table.*FRED"):
        measurable(choose(None, ["idt"], published=False), SYMBOLS, {"fred"})


def test_nothing_waits_for_a_check_that_is_left_out(tmp_path):
    path = tmp_path / "checks.toml"
    path.write_text('[[triggers]]\nafter = "lstar"\nwhen = "unchanged"\ncheck = "text"\n')
    choice, _ = measurable(choose(path, (), published=False), SYMBOLS, {"kvm_intel"})
    assert choice.triggers == ()
