# SPDX-License-Identifier: MIT
import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope.plan import read_plan
from smiscope.plan.reading import check_plan
from smiscope.run.pending import new_run, resumed_run
from smiscope.targets import parse_targets
from smiscope_core.model import SmiscopeError


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run quick --target ssh://a --injector ssh://a", "cannot be its own host"),
        ("run quick --injector ssh://a", "shares the exact clock"),
        ("run quick --target ssh://a --injector ssh://b[1-2]", "one host"),
        ("budget control --period 1s --target vm:guest=kvm --injector local", "Leave out --inj"),
        ("run quick --target vm:guest=kvm,clock=real --peer vm:clock=real", "no link to another"),
        ("detect --target ssh://a --injector ssh://b --count-only", "Give the host as --target"),
        ("run quick --target vm:guest=vmware", "xen-dom0"),
    ],
)
def test_refusals_come_before_any_machine_is_reached(tmp_path, words, message):
    result = CliRunner().invoke(main, [*words.split(), "--out", str(tmp_path / "run")])
    assert message in " ".join(result.stderr.split())
    assert result.exit_code in (1, 2)
    assert not (tmp_path / "run").exists()


def test_a_run_resumes_with_its_own_injector(tmp_path):
    plan, (guest, host, other) = read_plan("quick")[0], parse_targets(f"ssh://{n}" for n in "abc")
    new_run(plan, [guest], [], host).store(tmp_path)
    assert resumed_run(plan, tmp_path, [], []).injector == host
    with pytest.raises(SmiscopeError, match="started with the injector ssh://b"):
        resumed_run(plan, tmp_path, [], [], other)


def test_an_emulated_guest_brings_its_host(tmp_path):
    plan = read_plan("quick")[0]
    store = new_run(plan, parse_targets(["vm", "vm:guest=KVM"]), []).store(tmp_path)
    assert store.manifest.injectors == {"vm:guest=KVM": "vm:guest=KVM (host)"}
    assert resumed_run(plan, tmp_path, [], []).injector is None


def test_a_plans_targets_yield_to_the_users():
    own, given = (
        CliRunner().invoke(main, ["run", "guests", "--dry-run", *more]).stdout
        for more in ([], ["--target", "vm"])
    )
    assert "vm:guest=xen-dom0" in own
    assert "guest=" not in given


def test_a_plan_cannot_choose_a_real_machine():
    with pytest.raises(SmiscopeError, match='give "local" as --target'):
        check_plan("p", {"targets": ["local"], "workloads": [{"name": "idle"}]}, "p")
