"""The report: one HTML page with no script and no link to anything outside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import jinja2

from autobayes.ensemble.predictor import Predictor
from autobayes.report.adapting import adapted_lines
from autobayes.report.blocks import Block, Picture, Pictures, Table
from autobayes.report.data import data_section
from autobayes.report.errors import errors_section
from autobayes.report.importance import importance_section
from autobayes.report.methods import methods_section
from autobayes.report.search import calibration_section, graphs_section, search_section
from autobayes.report.verdict import verdict
from autobayes.store.outputs import Outputs
from autobayes.store.records import Trial, ranked

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("autobayes.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True)
class Report:
    html: str
    pictures: list[Picture]
    tables: list[Table]

    def save(self, outputs: Outputs, path: Path, figures: Path | None = None, tables: Path | None = None) -> None:
        """The page and, in those folders, each picture and table. If one of them is refused, none is written."""
        files = {path: self.html.encode()}
        for home, blocks, suffix in ((figures, self.pictures, "svg"), (tables, self.tables, "csv")):
            if home:
                home.mkdir(parents=True, exist_ok=True)
                files |= {home / f"{block.name}.{suffix}": block.content for block in blocks}
        for target in files:
            outputs.check(target)
        for target, content in files.items():
            outputs.write(target, content)


def build_report(predictor: Predictor, trials: Sequence[Trial], title: str) -> Report:
    manifest, summary = predictor.manifest, predictor.manifest.summary
    finished = [t for t in ranked(list(trials)) if (t.status, t.stage, t.adaptive) == ("finished", "full", False)]
    sections: Mapping[str, list[Block]] = {
        "The data": list(data_section(manifest, predictor.sample)),
        "Errors": list(errors_section(predictor)),
        "Importance": list(importance_section(manifest)),
        "Calibration to a new group": list(calibration_section(summary)),
        "The best graphs": list(graphs_section(predictor, finished)),
        "The search": list(search_section(predictor, finished)),
        "Methods": list(methods_section(predictor, trials)),
    }
    html = _TEMPLATES.get_template("page.html").render(
        title=title,
        manifest=manifest,
        summary=summary,
        verdict=verdict(summary, manifest.task),
        warnings=sum(note.startswith("Warning") for note in summary.notes),
        adapted_to=adapted_lines(predictor)[0][1] if predictor.weights.group else None,
        sections={heading: blocks for heading, blocks in sections.items() if blocks},
        has_sample=predictor.sample is not None,
        version=metadata.version("autobayes"),
    )
    blocks = [block for blocks in sections.values() for block in blocks]
    pictures = [picture for block in blocks if isinstance(block, Pictures) for picture in block.each]
    return Report(html, pictures, [block for block in blocks if isinstance(block, Table)])
