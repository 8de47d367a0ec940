# SPDX-License-Identifier: MIT
"""Shared VM boots.

`@pytest.mark.vm` takes the target that the test uses (default `vm`), or a test has a parameter
`target`. Tests are ordered by it, and a process keeps one boot at a time. `vm("own")` marks a
test that boots by itself. Tests of two VMs also carry the markers `pair` and `full`, and run alone.

A guest on the exact clock resumes in seconds, so its tests are shared out among the workers by
file. One on the real clock must boot, so all of its tests go to one worker.
"""

import itertools
import subprocess
import sys
from contextlib import ExitStack

import pytest
from hypothesis import settings

from smiscope.cli.injection import read_trace
from smiscope.plan import make_schedule, read_plan
from smiscope.run.loop import run_trials
from smiscope.session import Permits
from smiscope.targets import connect_group, parse_targets
from smiscope.targets.connection import name_peers
from smiscope_core.store import Store

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def _boot_of(item):
    marker = item.get_closest_marker("vm")
    if marker is None:
        return ""
    if "vm_pair" in item.fixturenames:
        return "pair"
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return marker.args[0] if marker.args else str(params.get("target", "vm"))


def _resumes(boot):
    return boot.startswith("vm") and "clock=real" not in boot


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Those that must boot go first and the quick tests last, so that both workers end together.
    items.sort(key=lambda item: (not _boot_of(item), _resumes(_boot_of(item)), _boot_of(item)))
    for item in items:
        boot = _boot_of(item)
        if boot == "pair":
            item.add_marker("pair")
        if item.get_closest_marker("pair"):
            item.add_marker("full")
        if boot:
            by_file = boot == "own" or _resumes(boot)
            group = f"{boot} {item.path.stem}" if by_file else boot
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("vm"):
        report.outcome = "failed"
        report.longrepr = "A VM test may not be skipped."
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """Keeps the Inspector's keys out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


class Boots:
    def __init__(self):
        self._stack = ExitStack()
        self._key = None
        self._machines = []

    def get(self, target, *peers):
        ended = any(m.emulator.process.poll() is not None for m in self._machines)
        if ended or self._key != (target, peers):
            self.release()
            targets = parse_targets([target])
            group = connect_group(targets[0], name_peers(targets, parse_targets(peers)), print)
            self._machines = self._stack.enter_context(group)
            self._key = (target, peers)
        return self._machines

    def release(self):
        self._key, self._machines = None, []
        self._stack.close()


@pytest.fixture(scope="session")
def boots():
    shared = Boots()
    yield shared
    shared.release()


@pytest.fixture(autouse=True)
def _room_for_own_boot(request, boots):
    if _boot_of(request.node) == "own":
        boots.release()


@pytest.fixture(scope="session")
def vm(boots):
    """`vm("vm:cpus=2")` is a booted Guest, good until another is asked for."""
    return lambda target="vm": boots.get(target)[0]


@pytest.fixture
def vm_pair(boots):
    """A target and its peer on a private link."""
    return boots.get("vm:clock=real", "vm:clock=real")


class Printer:
    def say(self, text):
        print(text)

    warn = starting = say

    def finished(self, trial, result):
        print(result)

    progress = finished


@pytest.fixture(scope="session")
def run_plan(tmp_path_factory):
    """Runs a plan's text on booted machines and returns the run's folder, without a report.

    With `only`, it runs just the trials of that condition.
    """
    numbers = itertools.count()

    def run(text, machine, peers=(), only=None, **permits):
        path = tmp_path_factory.mktemp("plan") / f"plan{next(numbers)}.toml"
        path.write_text(text)
        plan, _ = read_plan(str(path), read_trace)
        schedule = make_schedule(plan, [machine.name], seed=1)
        names = [peer.name for peer in peers]
        store = Store.create(
            path.with_name("run"),
            "plan",
            plan.name,
            plan.resolved(),
            schedule,
            seed=1,
            peers=names,
            injectors={machine.name: machine.host.name} if machine.host else {},
            loads=[c.load for c in plan.conditions],
        )
        allowed = Permits(lambda *_: None, **permits)
        chosen = [stored for stored in store.trials() if only in {None, stored.trial.condition}]
        run_trials(store, plan, chosen, [machine, *peers], allowed, Printer())
        return store.folder

    return run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", folder]
    subprocess.run(build, cwd=pytestconfig.rootpath, check=True)
    (built,) = folder.glob("*.whl")
    return built
