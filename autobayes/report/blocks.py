"""What the report's sections are made of: paragraphs, notes, pictures and tables."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from autobayes.evaluation.results import Interval, Score
from autobayes.report.scores import ends_text
from autobayes.tasks.metric import Metric

_FEWEST_DOTS = 4


class Number(NamedTuple):
    """A cell that the page shows as text, and the CSV file as numbers."""

    value: float | None
    text: str
    interval: Interval | None = None
    ends: str = ""

    @classmethod
    def of(cls, score: Score | float | None, metric: Metric) -> "Number":
        if not isinstance(score, Score):
            score = Score(value=None if pd.isna(score) else score)
        text = "" if score.value is None else metric.text(score.value)
        return cls(score.value, text, score.interval, ends_text(score, metric))


Row = Mapping[str, Number | int | str]


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: str


class Note(Paragraph):
    kind = "note"


@dataclass(frozen=True)
class Picture:
    kind: ClassVar[str] = "picture"
    name: str
    title: str
    caption: str
    content: bytes

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.content).decode()


@dataclass(frozen=True)
class Pictures:
    kind: ClassVar[str] = "pictures"
    each: Sequence[Picture]

    @classmethod
    def of(cls, charts: Iterable[Any]) -> "Pictures":
        from autobayes.figures import encoded, figure

        pictures = []
        for chart in (chart for chart in charts if chart.dots is None or chart.dots >= _FEWEST_DOTS):
            chart.draw((drawing := figure(4.6, 3.5)).subplots())
            pictures.append(Picture(chart.name, chart.title, chart.caption, encoded(drawing, "svg")))
        return cls(pictures)


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    name: str
    title: str
    caption: str
    rows: Sequence[Row]
    """All with the same headings."""

    @property
    def headings(self) -> list[str]:
        return list(self.rows[0])

    @property
    def shown(self) -> list[list[str]]:
        return [[_text(cell) for cell in row.values()] for row in self.rows]

    @cached_property
    def content(self) -> bytes:
        from autobayes.report.predictions import csv_of

        columns: dict[str, Any] = {}
        for heading in self.headings:
            cells = [row[heading] for row in self.rows]
            columns[heading] = pd.Series(
                [cell.value if isinstance(cell, Number) else cell for cell in cells], dtype=object
            )
            if any(intervals := [cell.interval if isinstance(cell, Number) else None for cell in cells]):
                for end, side in enumerate(("lower", "upper")):
                    columns[f"{heading}, {side}"] = [interval and interval[end] for interval in intervals]
        return csv_of(columns)

    @property
    def uri(self) -> str:
        return "data:text/csv;base64," + base64.b64encode(self.content).decode()


def _text(cell: Number | int | str) -> str:
    return cell.text + f" ({cell.ends})" * bool(cell.ends) if isinstance(cell, Number) else str(cell)


Block = Paragraph | Pictures | Table
