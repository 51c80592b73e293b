"""What all figures share."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autobayes.errors import printable

BLUE, GREY, ORANGE = "#2563a8", "#9aa3ad", "#d9730d"
PICTURE_SUFFIXES = (".svg", ".png", ".pdf")


def figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def plain(text: object, most: int = 24) -> str:
    """Users' text as a label: short, with no control codes, and never read as mathematics or left out of a legend."""
    clean = printable(str(text))
    clean = clean if len(clean) <= most else clean[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return " " * clean.startswith("_") + clean.replace("$", r"\$")


def encoded(picture: Figure, suffix: str) -> bytes:
    for axes in picture.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with warnings.catch_warnings(), rc_context({"svg.fonttype": "none", "svg.hashsalt": "autobayes"}):
        warnings.filterwarnings("ignore", "Glyph")  # Of a label in a script that the font lacks.
        kind = suffix.lower().lstrip(".")
        picture.savefig(
            content := io.BytesIO(), format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None
        )
    return content.getvalue()


@dataclass(frozen=True)
class Chart:
    """A figure of the report."""

    name: str
    title: str
    caption: str
    draw: Callable[[Axes], None]
    dots: int | None = None
    """For one that is nothing but dots. With too few, the report leaves it out."""
