# SPDX-License-Identifier: MIT
"""Exports the accounts as Prometheus metrics, over HTTP or in a file for node_exporter."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from smiscope.monitor.watcher import Account
from smiscope_core.model import Say, SmiscopeError

_OURS = b"# HELP smiscope_"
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
    """Returns a registry that follows `accounts` as they change."""
    registry = CollectorRegistry()
    registry.register(_Accounts(accounts))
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
