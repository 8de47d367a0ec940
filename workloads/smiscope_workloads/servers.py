# SPDX-License-Identifier: MIT
"""Runs a server for one trial, on the first peer if there is one, or else on loopback."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from smiscope_core.model import Need
from smiscope_workloads.base import Job, Site
from smiscope_workloads.shell import fail

Port = Annotated[int, Field(ge=1, le=65_535, strict=True)]

IPROUTE = Need("ss", debian="iproute2", fedora="iproute")

# Ten minutes: on the exact clock, a guest that waits for its disk skips ahead.
_POLLS = 6_000
_STOP = """\
if [ -f server.pid ]; then
    read -r pid <server.pid
    rm server.pid
    kill "$pid" 2>/dev/null || true
    polls=0
    while ss -Hltnp | grep -q "pid=$pid,"; do
        [ $((polls += 1)) -lt 100 ] || { kill -KILL "$pid"; break; }
        sleep 0.1
    done
fi"""


def server_address(site: Site) -> str:
    return site.peers[0] if site.peers else "127.0.0.1"


def with_server(job: Job, site: Site, port: int, serve: Callable[[str], str]) -> Job:
    """Adds a server to a job. `serve(address)` is a script that ends in `exec SERVER`."""
    address = server_address(site)
    start = _start(serve(address), address, port)
    if not site.peers:
        return replace(job, before=start, after=_STOP)
    if len(site.peers) > 1:
        start = f"if ip -o address show to {shlex.quote(address)} | grep -q .; then\n{start}\nfi"
    return replace(job, peer_before=start, peer_after=_STOP)


def _start(script: str, address: str, port: int) -> str:
    """Returns once this very process listens, so another's server is never measured."""
    problem = f"The server did not start on {address} port {port}. If it is taken, set `port`."
    return f"""\
( {script}
) </dev/null >server.txt 2>&1 &
pid=$!
echo "$pid" >server.pid
polls=0
until ss -Hltnp 'sport = :{port}' | grep -q "pid=$pid,"; do
    if ! kill -0 "$pid" 2>/dev/null; then
        rm server.pid
        polls={_POLLS}
    fi
    [ $((polls += 1)) -lt {_POLLS} ] || {{ cat server.txt >&2; {fail(problem)}; }}
    sleep 0.1
done"""
