# SPDX-License-Identifier: MIT
"""The accounts as Prometheus metrics."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from smiscope.monitor.account import Account

_Value = Callable[[Account], float | None]
_COUNTERS: Mapping[str, tuple[str, _Value]] = {
    "smi": (
        "SMIs since the monitor started. Absent while the counter cannot be read.",
        lambda account: account.smis if account.readable else None,
    ),
    "counted_seconds": (
        "The time that the SMIs were counted over, by the target's clock.",
        lambda account: account.counted_s if account.readable else None,
    ),
    "target_reboots": ("Reboots since the monitor started.", lambda account: account.reboots),
}
_GAUGES: Mapping[str, tuple[str, _Value]] = {
    "target_up": ("Whether the target answers.", lambda account: account.up),
    "counter_readable": ("Whether the SMI counter can be read.", lambda account: account.readable),
    "last_reading_timestamp_seconds": (
        "When the SMI counter was last read.",
        lambda account: account.read_at_s,
    ),
}


class _Accounts(Collector):
    def __init__(self, accounts: Mapping[str, Account]) -> None:
        self._accounts = accounts

    def collect(self) -> Iterator[Metric]:
        accounts = dict(self._accounts)
        for kind, metrics in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, (text, value_of) in metrics.items():
                family = kind(f"smiscope_{name}", text, labels=["target"])
                for target, account in accounts.items():
                    if (value := value_of(account)) is not None:
                        family.add_metric([target], value)
                yield family
        about = GaugeMetricFamily(
            "smiscope_target_info",
            "The counter in use. Only on hardware is it the real machine's.",
            labels=["target", "platform", "counter"],
        )
        for target, account in accounts.items():
            if account.last:
                about.add_metric([target, account.platform, account.last.counter], 1)
        yield about


def registry_of(accounts: Mapping[str, Account]) -> CollectorRegistry:
    """It follows `accounts` as they change."""
    registry = CollectorRegistry()
    registry.register(_Accounts(accounts))
    return registry
