# SPDX-License-Identifier: MIT
"""Does the same work on many targets. One that fails does not stop the rest."""

import resource
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import TypeVar

from ClusterShell.Defaults import DEFAULTS

from smiscope.targets.names import RemoteTarget, Target
from smiscope.targets.shell import interrupted
from smiscope_core.model import SmiscopeError

T = TypeVar("T")

_FILES_PER_HOST = 16
"""`detect` opens the most files for each host, which is 14."""
_OWN_FILES = 32


def fan_out(
    targets: Sequence[Target], work: Callable[[Target], T], *, together: bool = True
) -> list[tuple[Target, T | SmiscopeError]]:
    """Returns each target with its result or its error, in order.

    Remote hosts go together, up to ClusterShell's `fanout` and the limit on open files. VMs and
    this machine would disturb each other's measurements, so they follow in turn.
    """

    def attempt(target: Target) -> T | SmiscopeError:
        try:
            return work(target)
        except SmiscopeError as error:
            return error
        except BrokenPipeError:  # Nobody reads our output any more.
            raise
        except OSError as error:
            return SmiscopeError(str(error))

    results: dict[str, T | SmiscopeError] = {}
    remote = [target for target in targets if isinstance(target, RemoteTarget)]
    if together and len(remote) > 1:
        stop = Event()
        width = raise_open_file_limit(min(len(remote), DEFAULTS.fanout))
        pool = ThreadPoolExecutor(width, initializer=interrupted.set, initargs=(stop,))
        try:
            results = dict(zip((t.name for t in remote), pool.map(attempt, remote), strict=True))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return [(t, results[t.name] if t.name in results else attempt(t)) for t in targets]


def raise_open_file_limit(count: int) -> int:
    """Raises the limit on open files for so many hosts, if it can, and returns how many fit."""
    wanted = _OWN_FILES + _FILES_PER_HOST * count
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return count
    # Not the hard limit itself: on macOS that is infinite, which it refuses as a soft limit.
    raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return max((soft - _OWN_FILES) // _FILES_PER_HOST, 1)
