# SPDX-License-Identifier: MIT
"""This module says what a run measured: the machine, its firmware and kernel, the load and when."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from smiscope_analysis.names import shortened
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.replay import replay_of
from smiscope_analysis.text import UNKNOWN, counted, listed
from smiscope_core.model import BASELINE

_MAX_NAMES = 3
_CAVEATS = {
    "emulated": "The timing is the emulator's, not that of any real processor or firmware.",
    "virtual": "A virtual machine cannot see its host's SMIs.",
}


def run_facts(run: Run) -> dict[str, str]:
    if run.kind == "import":
        return {"Imported": time_in_words(run.manifest.created)}
    return machine_facts(run) | {"Load": _load(run)} | time_facts(run)


def machine_facts(run: Run) -> dict[str, str]:
    every = [run.facts(target) for target in run.targets if target in run.manifest.facts]
    products = _tally(facts.product for facts in every)
    names = listed(
        [*shortened([_name(run, target) for target in run.targets]).values()], _MAX_NAMES
    )
    return {
        "Machines" if len(run.targets) > 1 else "Machine": (
            names if products == UNKNOWN else f"{names} ({products})"
        ),
        "BIOS": _tally(facts.bios for facts in every),
        "Kernel": _tally(facts.kernel for facts in every),
    }


def machine_in_words(run: Run) -> str:
    """Names the targets for a title, as in `node7`, `the emulated machine` or `12 machines`."""
    if len(run.targets) != 1:
        return f"these {len(run.targets):,} machines"
    name = run.targets[0]
    if name.partition(":")[0] == "vm" and run.facts(name).platform == "emulated":
        return "the emulated machine"
    return (
        "this machine" if name == "local" else name.removeprefix("ssh://").removeprefix("slurm://")
    )


def time_facts(run: Run) -> dict[str, str]:
    """Returns when the first trial began and the last one ended."""
    times = [stored.times for stored, _ in run.outcomes if stored.started]
    start = min((began for began, _ in times if began), default=run.manifest.created)
    ends = [ended for _, ended in times if ended]
    end = time_in_words(max(ends)) if ends and len(ends) == len(times) else "not recorded"
    if unfinished(run):
        end += "; the run did not finish"
    return {"Start": time_in_words(start), "End": end}


def provenance(run: Run) -> str:
    """Says whether the figures come from hardware, and what they cannot show if they do not."""
    source = run.source()
    reached = [run.facts(target) for target in run.targets if target in run.manifest.facts]
    platforms = {facts.platform for facts in reached}
    if run.manifest.injectors:
        platforms -= {"virtual"}
    sentences = [f"{source[:1].upper()}{source[1:]}." if source else ""]
    sentences += [text for platform, text in _CAVEATS.items() if platform in platforms]
    if {(facts.platform, facts.clock) for facts in reached} == {("emulated", "real")}:
        sentences.append("Whatever else the host does adds noise.")
    return " ".join(sentences)


def unfinished(run: Run) -> int:
    """Counts the trials that were cut short or never began."""
    return sum(not result or result.status == "partial" for _, result in run.outcomes)


def trials_error(run: Run) -> str | None:
    """Says that trials failed, for which the command ends with an error."""
    failed = sum(bool(result and result.status == "failed") for _, result in run.outcomes)
    text = f"{failed:,} of {counted(len(run.outcomes), 'trial')} failed, so figures are missing."
    return text if failed else None


def time_in_words(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _name(run: Run, target: str) -> str:
    """Names `local` by its host name, except on the page of `detect`, which is made for vendors."""
    hostname = run.facts(target).hostname if run.kind != "detect" else None
    return hostname if target == "local" and hostname else target


def _tally(values: Iterable[str | None]) -> str:
    """Returns the one value that the machines share, or each value with its number of machines."""
    counts = Counter(value or UNKNOWN for value in values)
    if len(counts) < 2:
        return next(iter(counts), UNKNOWN)
    texts = [f"{value} on {count:,}" for value, count in counts.most_common()]
    return listed(texts, _MAX_NAMES)


def _load_of_detect(run: Run) -> str:
    options = run.detect_options
    loads = [f"the command `{options.during}`"] if options.during else []
    if replay := next((replay_of(run, stored) for stored, _ in run.outcomes), None):
        loads.append(f"injected {replay.describe()}")
    elif options.inject:
        what = "stalls, which are not SMIs" if options.injects_stalls else "SMIs"
        loads.append(f"injected {what}: `{options.inject}`")
    return "; ".join(loads) or "smiscope added none"


def _load(run: Run) -> str:
    if run.kind == "detect":
        return _load_of_detect(run)
    if run.kind not in ("plan", "budget"):
        return ""
    loads = [run.describe(name) for name in run.conditions if run.is_loaded(name)]
    names = [
        f"{name} beside stress-ng" if run.workload_table(name).get("stress") else name
        for name in run.workloads
    ]
    workloads = listed(names, _MAX_NAMES + 1)
    if not loads:
        return f"{workloads}, with {run.describe(BASELINE)}"
    if len(loads) > 2:
        return f"{workloads}, under {len(loads)} loads of injected pauses"
    return f"{workloads}, under injected {', and '.join(loads)}"
