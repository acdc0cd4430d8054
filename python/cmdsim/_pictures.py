"""Charts and pages, in a notebook or as files."""

import functools
import html
from collections.abc import Callable
from typing import TypeAlias

from cmdsim import _native
from cmdsim._options import Path

Save: TypeAlias = Callable[[Path], None]


class Chart:
    """A picture. A notebook shows it.

    >>> chart = cmdsim.run(cmdsim.sample("mlp-serial.json.gz")).chart(width="3.33in", no_title=True)
    >>> chart.to_pdf()[:4]
    b'%PDF'
    """

    def __init__(self, report: _native.Report, flags: list[str], save: Save) -> None:
        self._render, self._save = functools.partial(report.render, flags=flags), save
        self._svg = self._render("svg").decode()

    def to_svg(self) -> str:
        """With its text as text."""
        return self._svg

    def to_png(self) -> bytes:
        """At 300 dpi if it has a size on paper."""
        return self._render("png")

    def to_pdf(self) -> bytes:
        """One page, with vectors and embedded fonts."""
        return self._render("pdf")

    def save(self, path: Path) -> None:
        """Writes it as `.svg`, `.png` or `.pdf`."""
        self._save(path)

    def __repr__(self) -> str:
        return "<Chart: save() writes it, and a notebook shows it>"

    def _repr_svg_(self) -> str:
        return self._svg


class Page:
    """A timeline to explore, which needs no network. A notebook shows it."""

    def __init__(self, report: _native.Report, flags: list[str], save: Save) -> None:
        self._html, self._save = report.render("html", flags).decode(), save

    def to_html(self) -> str:
        """The whole file."""
        return self._html

    def save(self, path: Path) -> None:
        """Writes it as `.html`."""
        self._save(path)

    def __repr__(self) -> str:
        return "<Page: save() writes it, and a notebook shows it>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's script and style apart from the notebook's. Its corner can be dragged.
        return (
            '<div style="height: 720px; resize: vertical; overflow: hidden; padding-bottom: 12px">'
            '<iframe title="Timeline" sandbox="allow-scripts" style="width: 100%; height: 100%; border: 0" '
            f'srcdoc="{html.escape(self._html)}"></iframe></div>'
        )
