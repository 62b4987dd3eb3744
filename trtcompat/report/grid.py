"""A report's models by GPU, each with its answers and plots."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from trtcompat.compare.areas import TITLES
from trtcompat.compare.results import ModelResult, Report, Row
from trtcompat.compare.scope import STATE_WORDS
from trtcompat.findings import Verdict
from trtcompat.protocol.values import OutputKind
from trtcompat.report.document import Badge, Bar, BarChart, Grid, GridRow, Panel, Plot, Status

_MOST_OPEN = 2
_NOT_RUN = "not run"
_CHECK_TITLES = {
    "contract": "inputs and outputs",
    "outputs": "output values",
    "divergence": "first difference",
    "engine": "old engine",
    "stand-in": "trial build",
}


def statuses(rows: Iterable[Row]) -> list[Status]:
    return [Status(TITLES[row.area], Badge(STATE_WORDS[row.state]), row.reason) for row in rows]


def model_grid(report: Report) -> Grid:
    """The models that break come first, and on a single GPU the first few of them are open."""
    gpus = list(dict.fromkeys(model.place.gpu_name for model in report.models))
    by_name: dict[str, list[ModelResult]] = defaultdict(list)
    for model in report.models:
        by_name[model.name].append(model)
    breaking = [name for name, own in by_name.items() if any(model.verdict is Verdict.BREAKS for model in own)]
    rows = [
        GridRow(
            name,
            [[_panel(model) for model in by_name[name] if model.place.gpu_name == gpu] for gpu in gpus],
            is_open=len(by_name) == 1 or (len(gpus) == 1 and name in breaking[:_MOST_OPEN]),
        )
        for name in dict.fromkeys([*breaking, *by_name])
    ]
    return Grid(gpus, rows)


def _panel(model: ModelResult) -> Panel:
    trace, answers = model.trace, {_CHECK_TITLES.get(check, check): text for check, text in model.answers.items()}
    caption = f"Relative difference between the releases along the graph, by {trace.method if trace else ''}"
    skipped = ", ".join(title for title, text in answers.items() if text == _NOT_RUN)
    return Panel(
        gpu=model.place.gpu_name,
        move=f"{model.source.name} to {model.target.name}",
        statuses=statuses(model.summary) or [Status("Verdict", Badge(str(model.verdict)), "")],
        facts=[*(one for one in answers.items() if one[1] != _NOT_RUN), *([(_NOT_RUN, skipped)] if skipped else [])],
        plot=Plot(caption, trace.points, trace.suspects) if trace and trace.points else None,
        charts=list(_accuracy_charts(model)),
    )


def _accuracy_charts(model: ModelResult) -> Iterator[BarChart]:
    for one in model.accuracy:
        tone = {True: "bad", None: "unsure", False: "good"}[one.changed]
        figures = (
            (f"before: {model.source.name}", one.old_error, "plain"),
            (f"after: {model.target.name}", one.new_error, tone),
            ("rounding alone", one.rounding, "plain"),
        )
        bars = [Bar(label, value, colour) for label, value, colour in figures if value is not None]
        measure = (
            "error against onnxruntime" if one.kind is OutputKind.VALUES else "share that differs from onnxruntime"
        )
        if any(bar.value for bar in bars):
            yield BarChart(f"{one.output}: {measure}", bars)
