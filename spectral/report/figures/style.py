"""What all figures share. They are drawn without pyplot, so no global state is touched."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spectral.errors import SpectralError
from spectral.files import replacing
from spectral.text import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MEASURED = COLOURS[0]
PRINTED = "#888888"
"""The paper's own numbers are always grey, so that they are never taken for measurements."""


@dataclass(frozen=True)
class Drawn:
    """A figure of the report."""

    name: str
    """The file's name, without its suffix."""
    caption: str
    figure: Figure


def canvas(
    panels: int = 1, *, columns: int = 3, width: float = 4.4, height: float = 3.3
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels, in rows of at most `columns`; sizes are inches a panel."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(panels)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return figure, axes


def literal(text: str) -> str:
    """A user's or a model's text, which matplotlib must not read as mathematics."""
    return printable(text).replace("$", r"\$")


def wrapped(name: str, width: int = 32) -> str:
    """A `literal` name on two lines at most. A longer one loses its middle: names differ at the ends."""
    name = " ".join(printable(name).split())
    if len(name) > 2 * width:
        name = f"{name[: width - 1]}…{name[-width:]}"
    parts = textwrap.wrap(name, width)
    if len(parts) > 2:
        parts = [name[:width], name[width:]]
    return literal("\n".join(parts))


def figure_format(path: Path) -> str:
    """The format that a file's name asks for."""
    kind = path.suffix[1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise SpectralError(f"A figure is saved as .png, .svg or .pdf, not as {path.name}.")
    return kind


def save(figure: Figure, path: Path) -> None:
    """In the format that the file's name asks for."""
    with replacing(path) as file:
        figure.savefig(file, format=figure_format(path), dpi=90)
