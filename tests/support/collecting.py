# SPDX-License-Identifier: MIT
"""Runs the real collector in a guest, and imports what it printed."""

import shlex

from smiscope.detect.collector.importing import Arrival, import_recordings
from smiscope.detect.collector.script import collector_script
from smiscope_analysis import load
from smiscope_analysis.report.sections.detect import answers
from smiscope_core.model import BITS_LIMIT_NS
from smiscope_core.model.collector import find_recordings


def imported(text, folder):
    """What `import --json` would print for the one recording in `text`."""
    (recording,) = find_recordings(text)
    store = import_recordings([Arrival("file", recording)], folder, BITS_LIMIT_NS, None)
    return answers(load(store.folder))[0].fields()


def collect_on(guest, folder, options, shell="sh"):
    """Pipes the collector into `shell`. Returns the result, and what it told the user."""
    script = f"{shell} -s -- {shlex.join(options.split())}"
    done = guest.shell.run(script, collector_script().encode())
    return imported(done.text, folder), done.stderr
