# SPDX-License-Identifier: MIT
"""This is the command `smiscope notebooks`."""

import json
import os
import shlex
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

import smiscope_analysis as sa
from smiscope.cli.terminal import out, say
from smiscope_core.assets import asset
from smiscope_core.model import SmiscopeError
from smiscope_core.store import Store


@click.command("notebooks")
@click.argument("run", required=False, type=click.Path(path_type=Path))
@click.argument("other", required=False, type=click.Path(path_type=Path))
@click.option(
    "--out",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    default="smiscope-notebooks",
    show_default=True,
    help="The folder for your copies of the notebooks.",
)
@click.option("--no-open", is_flag=True, help="Write the notebooks without starting Jupyter.")
def command(run: Path | None, other: Path | None, folder: Path, no_open: bool) -> None:
    """Copy the notebooks to a folder, point them at RUN, and open them in JupyterLab.

    A notebook for which RUN has no data shows a reference run. The kernel comparison judges
    OTHER against RUN. Copies that are already there keep your changes.
    """
    for path in filter(None, (run, other)):
        Store.open(path)
    _require("nbformat", *(() if no_open else ("jupyterlab",)))
    folder.mkdir(parents=True, exist_ok=True)
    tables = set(sa.tables(sa.load(run))) if run else set()
    for source in sorted(asset("notebooks").glob("*.ipynb")):
        paths = _paths_for(source, run, other, tables) if run else {}
        _write(source, folder / source.name, paths)
        out.print(str(folder / source.name), soft_wrap=True)
        if run and not paths:
            say(f"{source.stem} is not pointed at {run}, which has no data for it")
    if not no_open:
        root = ["--allow-root"] if os.geteuid() == 0 else []
        options = ["--ip=127.0.0.1", f"--notebook-dir={folder.resolve()}", *root]
        os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *options])


def _require(*modules: str) -> None:
    if absent := [name for name in modules if find_spec(name) is None]:
        pip = shlex.join([sys.executable, "-m", "pip", "install", "ipykernel", *absent])
        raise SmiscopeError(
            f"The notebooks need {' and '.join(absent)}, from smiscope's extra `notebooks`. "
            f"Install with: {pip}"
        )


def _paths_for(
    source: Path, run: Path, other: Path | None, tables: set[str]
) -> dict[str, Path | None]:
    """Returns the notebook's parameters. Its metadata names the table that each one needs."""
    wanted = json.loads(source.read_bytes())["metadata"]["smiscope"]
    if "OTHER" in wanted and other:
        return {"RUN": run, "OTHER": other}
    fitting = [name for name, table in wanted.items() if table in tables or table == "any"]
    return dict.fromkeys(fitting, run) | ({"OTHER": None} if fitting else {})


def _write(source: Path, copy: Path, paths: dict[str, Path | None]) -> None:
    """Makes the copy if there is none, and sets the paths in its cell of parameters."""
    nbformat = import_module("nbformat")
    present = os.path.lexists(copy)
    if present and not paths:
        return
    notebook = _read_copy(copy) if present else nbformat.read(source, 4)
    values = {name: repr(path and str(path.resolve())) for name, path in paths.items()}
    for cell in notebook.cells:
        if paths and cell.cell_type == "code":  # They would pass for those of the new run.
            cell.outputs, cell.execution_count = [], None
        if "parameters" in cell.metadata.get("tags", ()):
            lines = ((line.partition("=")[0].strip(), line) for line in cell.source.splitlines())
            cell.source = "\n".join(
                f"{name} = {values[name]}" if name in values else line for name, line in lines
            )
    with TemporaryDirectory(prefix=".draft-", dir=copy.parent) as folder:
        draft = Path(folder, copy.name)
        nbformat.write(notebook, draft)
        draft.replace(copy)


def _read_copy(copy: Path) -> Any:
    nbformat = import_module("nbformat")
    with suppress(ValueError, AttributeError, nbformat.ValidationError):
        if copy.is_file() and not copy.is_symlink():
            notebook = nbformat.read(copy, 4)
            if any("import smiscope_analysis" in cell.source for cell in notebook.cells):
                return notebook
    raise SmiscopeError(
        f"{copy} is not one of smiscope's notebooks, or is no plain file. Move it, or choose "
        "another --out."
    )
