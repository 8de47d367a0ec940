# SPDX-License-Identifier: MIT
"""A page on which nothing was measured."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from smiscope_analysis.report.elements import Section
from smiscope_analysis.report.page import write_page
from smiscope_core import __version__


def write_model_page(
    folder: Path, subject: str, sections: Sequence[Section], data: Mapping[str, pd.DataFrame]
) -> Path:
    """The last section closes the page. Charts and tables are named as their files are to be."""
    subtitle = f"Every figure here is a model's, not a measurement. smiscope {__version__}."
    notices = [notice for section in sections for notice in section.notices]
    return write_page(folder, f"SMI report: {subject} (model)", subtitle, sections, notices, data)
