# SPDX-License-Identifier: MIT
"""What follows from the facts of a container, without one."""

from types import SimpleNamespace

import pytest

from smiscope.plan import read_plan
from smiscope.run.setup import _within_cpuset
from smiscope.session.driver import load_driver
from smiscope.session.modules import load_msr_module
from smiscope_core.model import Facts, SmiscopeError
from smiscope_core.model.container import container_notices
from smiscope_workloads.base import Site

HOST = {"platform": "hardware", "cpu_vendor": "GenuineIntel", "cpus": 4, "online_cpus": "0-3"}
PRIVILEGED = HOST | {"container": True, "host_pids": True, "host_lock": True}
PRIVILEGED |= {"capabilities": "1ffffffffff", "allowed_cpus": "0-3"}
RAW_IO = {"capabilities": "20000", "msr_device": True}


@pytest.mark.parametrize(
    ("facts", "codes"),
    [
        (HOST, []),
        (PRIVILEGED, []),
        (PRIVILEGED | RAW_IO, []),
        (PRIVILEGED | RAW_IO | {"cpu_vendor": "AuthenticAMD"}, ["container-hides-counter"]),
        (PRIVILEGED | RAW_IO | {"msr_device": False}, ["container-hides-counter"]),
        (PRIVILEGED | {"host_lock": False}, ["container-hides-lock"]),
        (PRIVILEGED | {"host_lock": False, "host_pids": False}, ["container-hides-tasks"]),
        (HOST | {"allowed_cpus": "2", "cpu_quota": 0.5}, ["cpuset-hides-cpus", "cpu-quota"]),
        (HOST | {"allowed_cpus": "garbled"}, []),
    ],
)
def test_only_what_is_out_of_reach_is_warned_of(facts, codes):
    assert [notice.code for notice in container_notices(Facts(**facts))] == codes


@pytest.mark.parametrize("hidden", ["host_pids", "host_lock"])
def test_no_module_is_loaded_where_the_host_is_hidden(hidden):
    """The session has no shell, so any script would raise."""
    facts = Facts(**PRIVILEGED | {hidden: False})
    session = SimpleNamespace(facts=facts, machine=SimpleNamespace(name="box"))
    assert "loads no module" in load_msr_module(session, set())
    with pytest.raises(SmiscopeError, match="box cannot take smidriver"):
        load_driver(session)


def test_a_plan_cannot_pass_on_fewer_cpus_than_it_measures(tmp_path):
    def site_for(keys):
        (tmp_path / "plan.toml").write_text(f'[[workloads]]\nname = "cyclictest"\n{keys}')
        plan, _ = read_plan(str(tmp_path / "plan.toml"), None)
        return _within_cpuset(plan, Site(Facts(**HOST, allowed_cpus="2-3")))

    with pytest.raises(SmiscopeError, match="measures CPU 0-1, outside the cpuset"):
        site_for("")
    assert site_for('cpus = "3"').spare_cpus({3}) == {2}
