# SPDX-License-Identifier: MIT
"""Secrets in the kernel's command line and in `--during` stay out of runs and reports."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import smiscope_analysis as sa
from smiscope_core.model import Facts
from smiscope_core.model.detection import GAPS
from smiscope_core.model.redaction import redact_cmdline, redact_command, redact_output
from support.detections import stream

CMDLINE = (
    "BOOT_IMAGE=/vmlinuz ro isolcpus=managed_irq,2-7 netroot=iscsi:svc:hunter22@10.1.2.3::::iqn "
    'systemd.set_credential="pw:two hunter22" ip=10.1.2.3 intel_idle.max_cstate=1 audit=0 nosmt '
    "hunter22 -- hunter22"
)
DURING = "IPMI_PASSWORD=hunter22 ipmitool -U admin -P hunter22 sdr"


def test_timing_parameters_are_kept_and_other_values_are_not():
    assert redact_cmdline(CMDLINE) == (
        "BOOT_IMAGE=... ro isolcpus=managed_irq,2-7 netroot=... systemd.set_credential=... ip=... "
        "intel_idle.max_cstate=1 audit=0 nosmt ... -- ..."
    )


@given(st.lists(st.sampled_from([*CMDLINE.split(), *DURING.split(), '"', "'", ";", "$(", "\n"])))
def test_redacting_twice_changes_nothing(words):
    for redact in (redact_cmdline, redact_command):
        once = redact(" ".join(words))
        assert redact(once) == once


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("sensors", "sensors"),
        (DURING, "ipmitool ..."),
        ("P=$(echo hunter22) tool", "..."),
        ("P='a hunter22' tool", "tool ..."),
        ("tool 'hunter22", "..."),
    ],
)
def test_only_the_programs_name_is_kept(command, kept):
    assert redact_command(command) == kept


@pytest.mark.parametrize(
    "command",
    [
        DURING,
        "mysql -phunter22",
        "tool --password='hunter22'",
        "curl -u admin:hunter22 URL",
        "curl https://admin:hunter22@bmc/",
        "curl -H 'Authorization: Bearer hunter22'",
    ],
)
def test_output_that_repeats_a_credential_loses_it(command):
    assert redact_output(b"admin: bad hunter22\n", command) == b"admin: bad ...\n"


def test_no_file_of_a_run_has_them_nor_the_page_of_a_run_that_kept_them(with_pages):
    facts = Facts(
        platform="hardware", cmdline=CMDLINE, hostname="db7", mitigations="mds (Vulnerable)"
    )
    run = with_pages.detect({GAPS: stream([])}, "--during", DURING, facts=facts).run
    for path in filter(lambda path: path.is_file(), run.rglob("*")):
        assert b"hunter22" not in path.read_bytes()
        assert b"10.1.2.3" not in path.read_bytes()

    manifest = json.loads((run / "manifest.json").read_text())
    manifest["plan"]["during"], manifest["facts"]["vm"]["cmdline"] = DURING, CMDLINE
    (run / "manifest.json").write_text(json.dumps(manifest))
    tables = " ".join(table.to_csv() for table in sa.tables(sa.load(run)).values())
    assert all(kept in tables for kept in ("isolcpus=managed_irq,2-7", "ipmitool"))
    assert not any(secret in tables for secret in ("hunter22", "db7", "Vulnerable"))
