# SPDX-License-Identifier: MIT
"""`smiscope monitor`."""

import io
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from prometheus_client import CollectorRegistry, generate_latest, start_http_server

from smiscope.cli import options
from smiscope.cli.consent import Consent
from smiscope.cli.injection import inject_option
from smiscope.cli.terminal import say, warn
from smiscope.cli.values import positive_time
from smiscope.monitor import EXAMPLES
from smiscope.monitor.account import Account
from smiscope.monitor.metrics import registry_of
from smiscope.monitor.unit import systemd_unit
from smiscope.monitor.watcher import Monitor
from smiscope.session import Permits
from smiscope.targets import Target
from smiscope.targets.open_files import allow_hosts
from smiscope.targets.shell import interrupted
from smiscope_core.model import MS, SECOND, Load, SmiscopeError

_USUAL_ADDRESS = ("127.0.0.1", 9946)
_MAX_TARGETS = 1024
_OURS = b"# HELP smiscope_"
_LAST_READING_S = 5


def _address(written: str) -> tuple[str, int]:
    found = re.fullmatch(r"\s*(?:(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):)?([0-9]{1,5})\s*", written)
    if not found or int(found[3]) > 65_535:
        raise ValueError(f"{written!r} is no address; write one like 127.0.0.1:9946 or [::1]:9946")
    if found[2] == "":  # To other exporters that means every interface.
        raise ValueError(
            f"{written!r} names no host; write 127.0.0.1:{found[3]} for this machine alone, or "
            f"0.0.0.0:{found[3]} for every interface"
        )
    return found[1] or found[2] or _USUAL_ADDRESS[0], int(found[3])


def _interval(written: str) -> int:
    if not 100 * MS <= (time_ns := positive_time(written)) <= 600 * SECOND:
        raise ValueError(f"{written} is out of range; write a time from 100ms to 10min")
    return time_ns


def _print_example(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    if name:
        text, notices = (
            systemd_unit() if name == "systemd" else (EXAMPLES[name].read_text("utf-8"), [])
        )
        click.echo(text, nl=False)
        warn(notices)
        ctx.exit()


@click.command("monitor")
@options.target_option("local")
@click.option(
    "--listen",
    type=_address,
    metavar="HOST:PORT",
    help="Serve the metrics here.  [default: 127.0.0.1:9946, unless --textfile is given]",
)
@click.option(
    "--textfile",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Keep the metrics in this file, for node_exporter.",
)
@click.option(
    "--interval",
    "interval_ns",
    type=_interval,
    default="5s",
    show_default=True,
    metavar="TIME",
    help="Between two readings.",
)
@click.option(
    "--duration",
    "duration_ns",
    type=positive_time,
    metavar="TIME",
    help="End after so long.  [default: never]",
)
@inject_option
@click.option(
    "--example",
    type=click.Choice(list(EXAMPLES), case_sensitive=False),
    callback=_print_example,
    expose_value=False,
    is_eager=True,
    help="Print a systemd unit, its drop-in for the msr device, or alert rules, and exit.",
)
@options.yes_option
@options.allow_chipset_option
@options.allow_code_option
@options.allow_heavy_option
def command(
    targets: list[Target],
    listen: tuple[str, int] | None,
    textfile: Path | None,
    interval_ns: int,
    duration_ns: int | None,
    inject: Load | None,
    yes: bool,
    allow_chipset: bool,
    allow_codes: tuple[int, ...],
    allow_heavy: bool,
) -> None:
    """Counts SMIs for Prometheus, for as long as it runs. It loads no module and does not spin."""
    if len(targets) > _MAX_TARGETS:
        raise click.UsageError(f"One monitor takes {_MAX_TARGETS:,} hosts. Start several.")
    allow_hosts(len(targets))
    accounts = {target.name: Account() for target in targets}
    registry, changed = registry_of(accounts), threading.Event()
    permits = Permits(Consent(yes), allow_chipset, allow_codes, allow_heavy)
    monitor = Monitor(
        accounts,
        interval_ns / SECOND,
        lambda target, text: say(f"{target}: {text}"),
        changed.set,
        inject=inject,
        permits=permits,
        duration_ns=duration_ns,
    )
    with _serving(registry, listen or (None if textfile else _USUAL_ADDRESS)):
        save = _saver(registry, textfile)
        try:
            _run(monitor, targets, changed, save)
        finally:
            save()
    sys.exit(0 if all(account.read_at_s for account in accounts.values()) else 1)


@contextmanager
def _serving(registry: CollectorRegistry, address: tuple[str, int] | None) -> Iterator[None]:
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


def _saver(registry: CollectorRegistry, path: Path | None) -> Callable[[], None]:
    """Only its first failure is fatal, as a disk that is full for a while must not end it."""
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


def _run(
    monitor: Monitor, targets: Sequence[Target], changed: threading.Event, save: Callable[[], None]
) -> None:
    """The duration counts from the first news of a machine, so that a boot takes none of it."""
    give_up = threading.Event()
    with ThreadPoolExecutor(len(targets), initializer=interrupted.set, initargs=(give_up,)) as pool:
        watchers = [pool.submit(monitor.watch, target) for target in targets]
        for watcher in watchers:
            watcher.add_done_callback(lambda _: changed.set())
        try:
            with suppress(KeyboardInterrupt):
                changed.wait()
                end_s = time.monotonic() + (monitor.duration_ns or float("inf")) / SECOND
                while (left_s := end_s - time.monotonic()) > 0:
                    if any(watcher.done() for watcher in watchers):
                        break
                    time.sleep(min(left_s, 0.1))  # for the other machines' readings
                    save()
                    time.sleep(max(min(left_s, monitor.interval_s) - 0.1, 0))
            monitor.stop.set()
            done, _ = wait(watchers, _LAST_READING_S, FIRST_EXCEPTION)
            for watcher in done:
                watcher.result()
        finally:
            monitor.stop.set()
            give_up.set()
