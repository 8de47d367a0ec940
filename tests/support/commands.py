# SPDX-License-Identifier: MIT
"""The real commands, in this process, on machines whose measurements are made up."""

import json
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from xml.etree import ElementTree

from click.testing import CliRunner

from smiscope.cli import main
from smiscope.cli.run import Ended
from smiscope_core.model import Result, SmiscopeError, rimm
from support.detections import HARDWARE
from support.qualifying import ASKED, SERVER
from support.runs import EMULATED, write_trial


class Commands:
    """Each method runs one command and returns its `status`, its `text` and its `run` folder.

    Only the measuring step is replaced. Unless `pages` is set, no page is drawn, to save time.
    """

    def __init__(self, folder, monkeypatch, pages=False):
        self._folder, self._patch, self._runs = folder, monkeypatch.setattr, 0
        self._patch("smiscope_core.store._sync", lambda path: None)
        self._patch("os.fsync", lambda descriptor: None)
        if not pages:
            self._patch("smiscope_analysis.report.page.write_page", lambda folder, *_: folder)
            self._patch("smiscope.cli.compare.write_comparison", lambda *_: None)

    def folder(self):
        self._runs += 1
        return self._folder / f"run{self._runs}"

    def __call__(self, *words, run=None):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        fields = json.loads(result.stdout) if "--json" in words and result.stdout else None
        text = " ".join(result.output.split())
        return SimpleNamespace(status=result.exit_code, text=text, json=fields, run=run)

    def _storing(self, *words):
        run = self.folder()
        return self(*words, "--out", run, run=run)

    def detect(self, files, *options, facts=HARDWARE, result=None):
        def measure_all(store, *_):
            store.record_facts("vm", facts)
            write_trial(store.trials()[0], files, result)

        self._patch("smiscope.cli.detect.measure_all", measure_all)
        return self._storing("detect", "--target", "vm", "--duration", "10s", "--json", *options)

    def run(self, plan, files, *options, facts=EMULATED):
        """`files(trial, condition)` gives a trial's raw files, or a Result if it fails."""

        def run_targets(store, pending, *_):
            store.record_facts("vm", facts)
            try:
                for stored in store.trials():
                    _measure(stored, pending.plan.condition(stored.trial.condition), files)
            except SmiscopeError as error:
                return {"vm": error}
            return {}

        self._patch("smiscope.cli.run.run_targets", run_targets)
        return self._storing("run", self._file(plan), *options)

    def qualify(self, *hosts, options=("--json",), facts=SERVER):
        """Each host is its files, its files with a result, an error, or None if it never began."""

        def measure(store, *_, **__):
            errors = {}
            for stored, own in zip(store.trials(), hosts, strict=True):
                if isinstance(own, SmiscopeError):
                    errors[stored.trial.target] = own
                elif own:
                    store.record_facts(stored.trial.target, facts)
                    write_trial(stored, *(own if isinstance(own, tuple) else [own]))
            return Ended(errors)

        self._patch("smiscope.cli.qualify.measure", measure)
        junit, targets = self.folder().with_suffix(".xml"), f"ssh://node[1-{len(hosts)}]"
        done = self._storing("qualify", "--target", targets, *ASKED, "--junit", junit, *options)
        done.junit = ElementTree.parse(junit).getroot()
        return done

    def budget(self, plan, files, *options):
        @contextmanager
        def ready_for(store, *_):
            store.record_facts("vm", EMULATED)
            yield lambda stored, condition: _measure(stored, condition, files)

        machines = nullcontext([SimpleNamespace(name="vm")])
        self._patch("smiscope.run.search.ready_for", ready_for)
        self._patch("smiscope.cli.budget.connect_group", lambda *_: machines)
        return self._storing("budget", self._file(plan), "--json", *options)

    def rimm_check(self, *options, alerts="", files=(), notices=()):
        def check(store, *_):
            store.record_facts(store.trials()[0].trial.target, EMULATED)
            tables = {
                rimm.CHECKS: (rimm.CHECK_COLUMNS, "idt,1,4096,unchanged\n"),
                rimm.ALERTS: (rimm.ALERT_COLUMNS, alerts),
                rimm.BINS: (rimm.BIN_COLUMNS, "provision,1,4096,900" + ",9" * 8 + "\n"),
            }
            raw = {name: f"{','.join(head)}\n{rows}" for name, (head, rows) in tables.items()}
            costs = "sha: 1\naes: 1\nper_byte_ns: 1\nper_task_ns: 1\nper_bin_ns: 1\n"
            raw |= {rimm.INSPECTOR: costs} | dict(files)
            write_trial(store.trials()[0], raw, Result(notices=notices))

        self._patch("smiscope.cli.rimm.inspect.connect", lambda *_: nullcontext())
        self._patch("smiscope.rimm.runs.check", check)
        return self._storing("rimm", "check", "--json", *options)

    def import_log(self, text, *options, keep=False):
        return (self._storing if keep else self)("import", self._file(text, ".txt"), *options)

    def compare(self, a, b, *options):
        return self("compare", a, b, "--fail-above", "10%", *options)

    def _file(self, text, suffix=".toml"):
        path = self.folder().with_suffix(suffix)
        path.write_text(text)
        return path


def _measure(stored, condition, files):
    own = files(stored.trial, condition.load if condition else None)
    if isinstance(own, Result):
        write_trial(stored, {}, own)
    else:
        write_trial(stored, {"stdout.txt": ""} | own)
