"""The importance of the inputs, as a table and as the report's section."""

from collections.abc import Iterator, Sequence
from functools import partial

from autobayes.ensemble.manifest import Manifest
from autobayes.errors import listing
from autobayes.evaluation.results import Importance, InputImportance, Summary
from autobayes.report.blocks import Block, Number, Paragraph, Pictures, Row, Table
from autobayes.report.scores import capitalised, difference_text
from autobayes.tasks.metric import find_metric

_MOST_DRAWN = 15


def importance_table(found: Importance, summary: Summary) -> Table:
    metric = find_metric(found.metric)

    def text(value: float) -> str:
        return difference_text(value, metric).removesuffix(" points")

    def row(each: InputImportance) -> Row:
        loss = Number(
            each.importance, text(each.importance), each.interval, " to ".join(map(text, each.interval or ()))
        )
        tells = Number(each.tells_group, "" if each.tells_group is None else f"{each.tells_group:.0%}")
        own = {"Tells the group": tells} if summary.nuisance else {}
        return {"Input": each.name, "Kind": each.kind, "Importance": loss, **own, "Finding": each.finding}

    caption = (
        f"Importance is how much worse the {metric.title} gets{', in points,' * metric.is_fraction} when an input is "
        f"shuffled among {found.rows:,} held-out rows, with its 95% interval. Inputs that repeat one another can each "
        "look unimportant."
    )
    if summary.nuisance:
        caption += (
            " Beside it is the share of the input's variance, beyond the label's, that lies between "
            f"{summary.nuisance} groups."
        )
    return Table("importance", "Each input", caption, list(map(row, found.inputs)))


def importance_section(manifest: Manifest) -> Iterator[Block]:
    from autobayes.figures import Chart
    from autobayes.report import charts

    if not (found := manifest.importance):
        if manifest.inputs.modality != "image":
            yield Paragraph(
                "It was not measured, because that needs the training data. Give it with `autobayes report "
                "--data FILE`, "
                "or call `model.importance(X)` first."
            )
        return
    yield Paragraph(_findings(found.inputs))
    metric, drawn = find_metric(found.metric), []
    for kind in dict.fromkeys(each.kind for each in found.inputs):
        own = [each for each in found.inputs if each.kind == kind]
        caption = f"The {_MOST_DRAWN} that matter most. " * (len(own) > _MOST_DRAWN) + "Lines are 95% intervals."
        draw = partial(charts.importance, inputs=own[:_MOST_DRAWN], metric=metric)
        drawn.append(Chart(f"importance-{kind}s", f"Importance of each {kind}", caption, draw, len(own)))
    if told := [each for each in found.inputs if each.tells_group is not None]:
        caption = "Each dot is an input. A shortcut would hide at the top right, where one matters and tells the group."
        drawn.append(
            Chart(
                "shortcuts",
                "Importance against telling the group",
                caption,
                partial(charts.shortcuts, inputs=told, metric=metric),
                len(told),
            )
        )
    yield Pictures.of(drawn)
    yield importance_table(found, manifest.summary)


def _findings(inputs: Sequence[InputImportance]) -> str:
    def named(*findings: str) -> str:
        return listing(f"{each.kind} {each.name}" for each in inputs if each.finding in findings)

    matter, both, idle = (
        named("matters", "matters, and tells the group"),
        named("matters, and tells the group"),
        named("only tells the group"),
    )
    sentences = (
        f"these clearly matter: {matter}." if matter else "no single input clearly matters.",
        f"These also tell the group strongly, so check that they are no shortcuts: {both}." * bool(both),
        f"These only tell the group, and say nothing of the label: {idle}." * bool(idle),
    )
    return capitalised(" ".join(filter(None, sentences)))
