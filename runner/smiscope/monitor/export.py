# SPDX-License-Identifier: MIT
"""Exports the accounts as Prometheus metrics, over HTTP or in a file for node_exporter."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from smiscope.monitor.sampling import RECENT_S, Sampled
from smiscope.monitor.watcher import Account
from smiscope_core.model import SECOND, Say, SmiscopeError

_OURS = b"# HELP smiscope_"
T = TypeVar("T")
_Metrics = Mapping[str, tuple[str, Callable[[T], float | None]]]
_COUNTERS: _Metrics[Account] = {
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
_GAUGES: _Metrics[Account] = {
    "target_up": ("Whether the target answers.", lambda account: account.up),
    "counter_readable": ("Whether the SMI counter can be read.", lambda account: account.readable),
    "last_reading_timestamp_seconds": (
        "When the SMI counter was last read.",
        lambda account: account.read_at_s,
    ),
}
_SAMPLED_COUNTERS: _Metrics[Sampled] = {
    "smm_seconds": (
        "The estimated time in SMM. Absent while it is unknown.",
        lambda sampled: sampled.smm_s,
    ),
    "smm_hidden_seconds": (
        "The time in SMM that the timer's noise may hide from that estimate.",
        lambda sampled: sampled.hidden_ns / SECOND if sampled.is_up else None,
    ),
    "sampled_seconds": (
        "The time that the estimate covers, by the target's clock.",
        lambda sampled: sampled.sampled_ns / SECOND if sampled.is_up else None,
    ),
}
_SAMPLED_GAUGES: _Metrics[Sampled] = {
    "longest_smi_seconds": (
        f"A lower bound on the longest SMI of the last {RECENT_S // 60} minutes.",
        lambda sampled: sampled.longest_s,
    ),
    "sampler_up": ("Whether the SMIs are being timed.", lambda sampled: sampled.is_up),
    "journal_up": (
        "Whether the SMIs are being recorded in the journal.",
        lambda sampled: sampled.is_journaled and sampled.is_up,
    ),
}


def _families(
    counters: _Metrics[T], gauges: _Metrics[T], by_target: Mapping[str, T]
) -> Iterator[Metric]:
    for kind, metrics in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
        for name, (text, value_of) in metrics.items():
            family = kind(f"smiscope_{name}", text, labels=["target"])
            for target, state in by_target.items():
                if (value := value_of(state)) is not None:
                    family.add_metric([target], value)
            yield family


class _Accounts(Collector):
    def __init__(self, accounts: Mapping[str, Account], sampled: Mapping[str, Sampled]) -> None:
        self._accounts, self._sampled = accounts, sampled

    def collect(self) -> Iterator[Metric]:
        accounts = dict(self._accounts)
        yield from _families(_COUNTERS, _GAUGES, accounts)
        if sampled := dict(self._sampled):
            yield from _families(_SAMPLED_COUNTERS, _SAMPLED_GAUGES, sampled)
        about = GaugeMetricFamily(
            "smiscope_target_info",
            "The counter in use. Only on hardware is it the real machine's.",
            labels=["target", "platform", "counter"],
        )
        for target, account in accounts.items():
            if account.last:
                about.add_metric([target, account.platform, account.last.counter], 1)
        yield about


def registry_of(
    accounts: Mapping[str, Account], sampled: Mapping[str, Sampled]
) -> CollectorRegistry:
    """Returns a registry that follows both mappings as they change."""
    registry = CollectorRegistry()
    registry.register(_Accounts(accounts, sampled))
    return registry


@contextmanager
def serving(
    registry: CollectorRegistry, address: tuple[str, int] | None, say: Say
) -> Iterator[None]:
    if address is None:
        yield
        return
    host, port = address
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise SmiscopeError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --listen."
        ) from None
    say(f"Serving http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics")
    with server:
        try:
            yield
        finally:
            server.shutdown()


def textfile_writer(registry: CollectorRegistry, path: Path | None, say: Say) -> Callable[[], None]:
    """Writes the file, and returns a function that writes it again.

    Only the first write's failure is fatal, as a disk that is full for a while must not end it.
    """
    failures: list[str | None] = []

    def save() -> None:
        failure = None
        try:
            if path:
                _write_for_all(path, generate_latest(registry))
        except OSError as error:
            failure = f"Cannot write {path}: {error.strerror}. Check its folder, and the disk."
        if failure and not failures:
            raise SmiscopeError(failure)
        if failure and failure != failures[0]:
            say(failure)
        failures[:] = [failure]

    if path and path.exists():
        with path.open("rb") if path.is_file() else io.BytesIO(b"?") as file:
            if file.read(len(_OURS)) not in (b"", _OURS):
                raise SmiscopeError(f"{path} holds something else. Name a file for smiscope alone.")
    if path and not path.name.endswith(".prom"):
        raise SmiscopeError(f"node_exporter reads only files that end in .prom. Write {path}.prom.")
    save()
    return save


def _write_for_all(path: Path, content: bytes) -> None:
    """Replaces the file atomically. Whatever the umask, node_exporter's own user can read it."""
    with TemporaryDirectory(prefix=".smiscope-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        draft.chmod(0o644)
        draft.replace(path)
