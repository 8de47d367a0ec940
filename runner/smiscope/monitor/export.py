# SPDX-License-Identifier: MIT
"""Exports the metrics over HTTP, or as a file for node_exporter."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry, generate_latest, start_http_server

from smiscope_core.model import Say, SmiscopeError

_OURS = b"# HELP smiscope_"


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
