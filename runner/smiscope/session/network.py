# SPDX-License-Identifier: MIT
"""The numeric addresses by which a target and its peers reach each other."""

import shlex
from collections.abc import Sequence

from smiscope.model import SmiscopeError
from smiscope.targets import Machine

_ROUTE = """address=$(getent ahostsv4 {peer}) || address={peer}
ip -o route get "${{address%% *}}" | sed -n 's/^\\(local \\)*\\([^ ]*\\) .* src \\([^ ]*\\).*/\\2 \\3/p'
"""


def addresses(target: Machine, peers: Sequence[Machine]) -> tuple[str, tuple[str, ...]]:
    """The target's address as its first peer sees it, and the peers' as the target sees them."""
    routes = []
    for peer in peers:
        route = target.shell.run(_ROUTE.format(peer=shlex.quote(peer.address)), check=False)
        if len(route.text.split()) != 2:
            raise SmiscopeError(
                f"{target.name} has no route to {peer.address}. Name the peer by an address or a "
                "name that the target knows too."
            )
        routes.append(route.text.split())
    return routes[0][1], tuple(theirs for theirs, _ in routes)
