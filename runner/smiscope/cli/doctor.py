# SPDX-License-Identifier: MIT
"""This is the command `smiscope doctor`."""

from dataclasses import asdict, dataclass

import click
from rich.table import Table
from rich.text import Text

from smiscope.cli import options, values
from smiscope.cli.terminal import out, print_json, say
from smiscope.doctor import DoctorResult, run_checks, survey
from smiscope.targets import Target, connect, fan_out
from smiscope_core.model import Facts, SmiscopeError

_LABELS = {True: ("yes", "green"), False: ("no", "red"), None: ("maybe", "yellow")}


@dataclass(frozen=True)
class _Findings:
    facts: Facts
    checks: list[DoctorResult]

    @property
    def broken(self) -> list[str]:
        return [check.name for check in self.checks if check.works is False]


def _examine(target: Target) -> _Findings:
    with connect(target, say, as_root=False) as machine:
        found = survey(machine)
    if "sudo" in found.found and found.found["user"] != "0":
        with connect(target, say) as machine:
            found = survey(machine)
    return _Findings(found.facts, run_checks(found))


@click.command()
@options.target_option("local")
@values.json_option("Print JSON: for several targets, a list.")
@click.pass_context
def command(ctx: click.Context, targets: list[Target], as_json: bool) -> None:
    """Says what works on a machine, and how to fix the rest. It changes nothing there.

    The exit status is 1 only if a machine could not be examined.
    """
    results = {target.name: result for target, result in fan_out(targets, _examine)}
    if as_json:
        objects = [_as_object(name, result) for name, result in results.items()]
        print_json(objects if len(objects) > 1 else objects[0])
    elif len(results) > 1:
        _print_ranking(results)
    else:
        _print_one(targets[0].name, results[targets[0].name])
    ctx.exit(any(isinstance(result, SmiscopeError) for result in results.values()))


def _as_object(name: str, result: _Findings | SmiscopeError) -> dict[str, object]:
    if isinstance(result, SmiscopeError):
        return {"target": name, "error": str(result), "facts": None, "checks": []}
    checks = [asdict(check) for check in result.checks]
    return {"target": name, "error": None, "facts": result.facts.model_dump(), "checks": checks}


def _print_one(name: str, result: _Findings | SmiscopeError) -> None:
    if isinstance(result, SmiscopeError):
        raise result
    facts = result.facts
    out.print(f"{name}: {facts.platform}, Linux {facts.kernel}, {facts.cpus} x {facts.cpu}")
    table = Table("", "", "Works", "", box=None, pad_edge=False)
    for check in result.checks:
        table.add_row(check.area, check.name, Text(*_LABELS[check.works]), check.detail)
    out.print(table)
    _print_fixes({name: result})


def _print_ranking(results: dict[str, _Findings | SmiscopeError]) -> None:
    reached = {name: result for name, result in results.items() if isinstance(result, _Findings)}
    table = Table("Rank", "Target", "Kernel", "Works", "Does not", box=None, pad_edge=False)
    ranked = sorted(reached.items(), key=lambda entry: len(entry[1].broken))
    for rank, (name, result) in enumerate(ranked, start=1):
        works = f"{sum(check.works is True for check in result.checks)} of {len(result.checks)}"
        table.add_row(str(rank), name, result.facts.kernel, works, ", ".join(result.broken))
    for name, error in results.items():
        if name not in reached:
            table.add_row("", name, "", "unknown", str(error))
    out.print(table)
    _print_fixes(reached)


def _print_fixes(results: dict[str, _Findings]) -> None:
    """Prints each fix once, with the checks and the targets that it is for."""
    wanted: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for name, result in results.items():
        for check in result.checks:
            if check.fix:
                checks, names = wanted.setdefault(check.fix, ({}, {}))
                checks[check.name] = names[name] = None
    for fix, (checks, names) in wanted.items():
        where = f" on {', '.join(names)}" if len(names) < len(results) else ""
        out.print(f"\n{', '.join(checks)}{where}: {fix}", soft_wrap=True)
