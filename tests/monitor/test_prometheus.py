# SPDX-License-Identifier: MIT
"""The monitor of a VM, scraped by Debian's Prometheus and checked by its promtool."""

import json
import re
import signal
import socket
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from smiscope.monitor.examples import EXAMPLES
from smiscope.targets.files import pack
from smiscope.targets.shell import terminating
from smiscope.targets.vm.sandbox import Sandbox
from smiscope.targets.vm.tree import tree, unpack_packages
from support.cli import finish, start, wait_for

CONFIG = """rule_files: [alerts.yml]
scrape_configs: [{job_name: smi, scrape_interval: 1s, static_configs: [{targets: ["%s"]}]}]"""
RULE_TESTS = b"""rule_files: [alerts.yml]
tests:
- input_series:
  - {series: 'smiscope_smi_total{target="busy"}', values: 0+600x180}
  - {series: 'smiscope_smi_total{target="calm"}', values: 0+6x180}
  - {series: 'smiscope_smi_total{target="new"}', values: 0x150 1+0x30}
  - {series: 'smiscope_counter_readable{target="blind"}', values: 0x180}
  - {series: 'smiscope_counter_readable{target="old"}', values: 1x180}
  - {series: 'smiscope_last_reading_timestamp_seconds{target="old"}', values: 60x180}
  - {series: 'smiscope_target_up{target="calm"}', values: 1x180}
  promql_expr_test:
  - expr: count by (alertname, target) (ALERTS{alertstate="firing"})
    eval_time: 170m
    exp_samples:
    - {labels: '{alertname="SmiRateHigh", target="busy"}', value: 1}
    - {labels: '{alertname="SmisBegan", target="new"}', value: 1}
    - {labels: '{alertname="SmiCountUnknown", target="blind"}', value: 1}
    - {labels: '{alertname="SmiCountStale", target="old"}', value: 1}
- input_series:
  - {series: 'smiscope_smm_seconds_total{target="slow"}', values: 0+0.18x180}
  - {series: 'smiscope_sampled_seconds_total{target="slow"}', values: 0+60x180}
  - {series: 'smiscope_smm_seconds_total{target="calm"}', values: 0+0.03x180}
  - {series: 'smiscope_sampled_seconds_total{target="calm"}', values: 0+60x180}
  - {series: 'smiscope_smm_seconds_total{target="half watched"}', values: 0+0.05x180}
  - {series: 'smiscope_sampled_seconds_total{target="half watched"}', values: 0+30x180}
  - {series: 'smiscope_longest_smi_seconds{target="rare"}', values: 0x165 0.0012x10}
  - {series: 'smiscope_longest_smi_seconds{target="calm"}', values: 0.00006x180}
  - {series: 'smiscope_sampler_up{target="counted"}', values: 0x180}
  - {series: 'smiscope_journal_up{target="counted"}', values: 0x180}
  - {series: 'smiscope_counter_readable{target="counted"}', values: 1x180}
  - {series: 'smiscope_sampler_up{target="full"}', values: 1x180}
  - {series: 'smiscope_journal_up{target="full"}', values: 1x100 0x80}
  - {series: 'smiscope_sampler_up{target="calm"}', values: 1x180}
  - {series: 'smiscope_journal_up{target="calm"}', values: 1x180}
  - {series: 'smiscope_counter_readable{target="calm"}', values: 1x180}
  - {series: 'smiscope_target_up{target="calm"}', values: 1x180}
  promql_expr_test:
  - expr: count by (alertname, target) (ALERTS{alertstate="firing"})
    eval_time: 170m
    exp_samples:
    - {labels: '{alertname="SmmShareHigh", target="slow"}', value: 1}
    - {labels: '{alertname="SmmShareHigh", target="half watched"}', value: 1}
    - {labels: '{alertname="SmiLong", target="rare"}', value: 1}
    - {labels: '{alertname="SmisNotTimed", target="counted"}', value: 1}
    - {labels: '{alertname="SmiJournalStopped", target="full"}', value: 1}
- input_series:
  - {series: 'up{job="any", instance="died"}', values: 1x10 0x170}
  - {series: 'smiscope_target_up{job="any", instance="died"}', values: 1x10 stale}
  - {series: 'up{job="any", instance="lives"}', values: 1x180}
  - {series: 'smiscope_target_up{job="any", instance="lives"}', values: 1x180}
  - {series: 'up{job="any", instance="not ours"}', values: 0x180}
  - {series: 'up{job="smiscope", instance="never started"}', values: 0x180}
  promql_expr_test:
  - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
    eval_time: 170m
    exp_samples:
    - {labels: '{alertname="SmiMonitorDown", instance="died"}', value: 1}
    - {labels: '{alertname="SmiMonitorDown", instance="never started"}', value: 1}
- input_series:
  - {series: smiscope_target_up, values: 1x10 stale}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 170m
    exp_samples: [{labels: '{alertname="SmiMetricsAbsent"}', value: 1}]
"""
UNPACK = "export PATH=/debian/usr/bin:$PATH; tar -x -m -f - &&"


@pytest.fixture(scope="module")
def debian():
    return Sandbox(
        "prometheus", tree(print), {"/debian": unpack_packages("prometheus promtool", print)}
    )


def with_rules(**files):
    return pack({"alerts.yml": EXAMPLES["alerts"].read_bytes(), **files})


def ask(address, query):
    with suppress(OSError, IndexError):
        url = f"http://{address}/api/v1/query?query={query}"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as answer:
            return float(json.load(answer)["data"]["result"][0]["value"][1])
    return 0


@pytest.mark.slow
def test_each_example_alert_fires_when_it_should(debian):
    assert "SUCCESS" in debian.run(f"{UNPACK} promtool test rules t", with_rules(t=RULE_TESTS)).text


@pytest.mark.full
@pytest.mark.vm("own")
def test_prometheus_sees_the_injected_rate(debian, tmp_path):
    file = tmp_path / "smi.prom"
    options = ["--listen", "127.0.0.1:0", "--textfile", file, "--interval", "500ms"]
    inject = "generator=blackbox period=50ms"
    with terminating(start("monitor", "--target", "vm", *options, "--inject", inject)) as monitor:
        (served,) = re.findall(r"http://(127.0.0.1:\d+)", monitor.stdout.readline())
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        (tmp_path / "in.tar").write_bytes(with_rules(config=(CONFIG % served).encode()))
        flags = f"--config.file=config --storage.tsdb.path=data --web.listen-address={address}"
        with (tmp_path / "in.tar").open("rb") as files:
            server = debian.spawn(f"{UNPACK} exec prometheus {flags}", files, None, None)
        with terminating(server):
            wait_for(lambda: ask(address, "smiscope_smi_total") > 200, monitor, 300)
            rate = ask(address, "smiscope_smi_total/smiscope_counted_seconds_total")
        monitor.send_signal(signal.SIGTERM)
        assert finish(monitor)[0] == 0
    assert rate == pytest.approx(20, rel=0.01)
    assert re.search(r'smiscope_smi_total\{target="vm"\} [1-9]', file.read_text())
    checked = debian.run("/debian/usr/bin/promtool check metrics", file.read_bytes(), check=False)
    assert (checked.status, checked.stderr) == (0, "")
