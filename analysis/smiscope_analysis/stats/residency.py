# SPDX-License-Identifier: MIT
"""Turns the kernel's account of idle states into metrics, and takes the time in SMM out of it.

The kernel cannot see an SMI, and charges its time to whatever the CPU was doing, sleep included.
"""

from collections.abc import Iterable, Iterator

from smiscope_analysis.readers.cpuidle import IdleAccount, Shares, read_cpuidle
from smiscope_analysis.readers.dose import Dose
from smiscope_analysis.readers.host import dosed_window
from smiscope_analysis.readers.run import Run
from smiscope_core.model import Metric
from smiscope_core.store import StoredTrial

WITHOUT_SMM = "_without_smm"
"""This ends the name of each residency that has the time in SMM taken out."""
WAKEUPS = "wakeups"


def cpuidle_metrics(run: Run, stored: StoredTrial) -> Iterator[Metric]:
    """Yields each idle state's share of all CPUs' time and its entries, and their sum."""
    account = read_cpuidle(stored.raw)
    if account is None:
        return
    asleep = _without_smm(run, stored, account)
    for state, percent in _mean_percent(account.shares.values()).items():
        yield Metric(f"cpuidle_{state}", percent, "%")
        yield Metric(f"cpuidle_{state}{WITHOUT_SMM}", asleep.get(state), "%")
    for state, rate in account.entries_per_s.items():
        yield Metric(f"cpuidle_{state}_entries", rate, "op/s", is_event_rate=True)
    yield Metric(WAKEUPS, sum(account.entries_per_s.values()), "op/s", is_event_rate=True)


def _mean_percent(cpus: Iterable[Shares]) -> Shares:
    cpus = list(cpus)
    states = dict.fromkeys(state for shares in cpus for state in shares)
    return {s: 100 * sum(shares.get(s, 0) for shares in cpus) / len(cpus) for s in states}


def _without_smm(run: Run, stored: StoredTrial, account: IdleAccount) -> Shares:
    """Returns each state's true residency in percent, or nothing if that cannot be known."""
    condition = stored.trial.condition
    smm_share = Dose.of(*dosed_window(run, stored)).smm_fraction
    if smm_share is None:
        return {}
    is_async = run.generator(condition) == "chipset" or stored.injector is not None
    sham = _sham_account(run, stored) if smm_share and not is_async else None
    cpus = []
    for cpu, shares in account.shares.items():
        if not smm_share or is_async or (cpu != 0 and not run.stalls(condition)):
            # The SMI finds the CPU in each state in proportion to the time spent there.
            cpus.append({state: share * (1 - smm_share) for state, share in shares.items()})
        elif sham and cpu in sham.shares:
            cpus.append(_without_own_pauses(shares, sham.shares[cpu], smm_share))
        else:
            return {}
    return _mean_percent(cpus)


def _without_own_pauses(shares: Shares, sham: Shares, paused_share: float) -> Shares:
    """Corrects a CPU that begins each pause itself, in an interrupt handler.

    After MWAIT the kernel ends the sleep before it runs that handler, and after HLT it mostly does
    not. The sham shows how long the CPU was awake, so the pauses were counted as sleep in so far as
    that sleep did not shrink by their length. This is taken first from the states that grew, as a
    shallow one does between the pauses of a burst, and then from all in proportion.
    """
    counted = min(max(sum(shares.values()) - sum(sham.values()) + paused_share, 0), paused_share)
    growth = {state: max(share - sham.get(state, 0), 0) for state, share in shares.items()}
    taken = min(counted, sum(growth.values()))
    return _reduce(_reduce(shares, taken, growth), counted - taken)


def _reduce(shares: Shares, amount: float, weights: Shares | None = None) -> Shares:
    weights = weights or shares
    total = sum(weights.values()) or 1
    return {s: max(share - amount * weights[s] / total, 0) for s, share in shares.items()}


def _sham_account(run: Run, stored: StoredTrial) -> IdleAccount | None:
    finished = run.cached(
        "finished by cell", lambda: {_cell(one, one.trial.condition): one for one in run.finished}
    )
    twin = finished.get(_cell(stored, run.twins.get(stored.trial.condition)))
    return read_cpuidle(twin.raw) if twin else None


def _cell(stored: StoredTrial, condition: str | None) -> tuple[object, ...]:
    return stored.trial.target, stored.trial.workload, stored.trial.block, condition
