"""`trtcompat bisect`: the first release at which a model changes."""

from pathlib import Path

from trtcompat.compare.bisection import first_change
from trtcompat.compare.models import ModelJudge
from trtcompat.errors import InputError
from trtcompat.matrix import Matrix
from trtcompat.releases import known_series, parse_release
from trtcompat.store.observations import Bisection, Comparison, Model
from trtcompat.store.runs import new_run
from trtcompat.store.settings import Check, EnvironmentSpec
from trtcompat.workflows.check import ModelChoices, model_task, required_depth
from trtcompat.workflows.models import prepare_models
from trtcompat.workflows.session import Options, Published, Session, open_session

# In the order in which a change in one explains a change in the next.
_ASPECTS = (Check.BUILD, Check.CONTRACT, Check.PRECISION, Check.OUTPUTS, Check.LATENCY)


def bisect(path: Path, source: str, target: str, choices: ModelChoices, options: Options) -> Published:
    if path.is_dir():
        raise InputError(f"{path} is a folder: bisect takes one model.")
    line, checks = releases_between(options.matrix, source, target), choices.selected(_ASPECTS)
    with open_session(options) as session:
        models, problems = prepare_models(session, [path], choices.overrides, options.matrix.project, lambda: None)
        if not models:
            raise InputError("; ".join(f"{name}: {problem}" for name, problem in problems.items()))
        if models[0].settings.to_model:
            raise InputError("bisect follows one file through the releases: leave out --to-model.")
        search = _Search(session, models[0], line, choices.fresh)
        ends = search.compare(len(line) - 1, checks)
        run = new_run(
            "bisect",
            source=source,
            target=target,
            require=required_depth(options, checks),
            comparisons=(ends.seen,) if ends else (),
            bisections=(search.narrow(ends),) if ends else (),
        )
        return session.publish(run)


def releases_between(matrix: Matrix, source: str, target: str) -> list[EnvironmentSpec]:
    """The two ends, and between them the newest release of each minor version."""
    first, last = matrix.environment(source), matrix.environment(target)
    for spec in (first, last):
        if not spec.tensorrt:
            raise InputError(
                f"bisect must know the release of {spec.name}: state `tensorrt` for it in the matrix file."
            )
    start, end = parse_release(first.tensorrt), parse_release(last.tensorrt)
    if start.flavor is not end.flavor:
        raise InputError(f"no releases lie between {start} and {end}, which are different flavors: use `check`.")
    low, high = sorted((start.series, end.series))
    configured = {spec.tensorrt: spec for spec in matrix.environments.values()}
    between = [
        configured.get(str(release)) or EnvironmentSpec(name=release.short, tensorrt=str(release))
        for release in known_series(start.flavor)
        if low < release.series < high
    ]
    return [first, *(between if start.number <= end.number else reversed(between)), last]


class _Search:
    def __init__(self, session: Session, model: Model, line: list[EnvironmentSpec], fresh: bool) -> None:
        self.session, self.model, self.line, self.fresh = session, model, line, fresh

    def compare(self, index: int, checks: tuple[Check, ...]) -> ModelJudge | None:
        """Against the first release, on the first selected GPU. None once the run has been interrupted."""
        session = self.session
        if session.interrupted:
            return None
        session.say(f"trying {self.line[index].name}")
        task = model_task(self.model, self.line[0], self.line[index], checks, session.options, self.fresh)
        seen: tuple[Comparison, ...] = session.carry_out([(task, session.executor.gpus[0])])[1]
        return ModelJudge(seen[0], session.cache.blobs, required_depth(session.options, checks)) if seen else None

    def narrow(self, ends: ModelJudge) -> Bisection:
        aspect = next((check for check in _ASPECTS if ends.changed.get(check)), None)
        if aspect is None:
            return Bisection(model=self.model.name)
        steps = {0: "the starting point", len(self.line) - 1: f"changed: {ends.answers.get(aspect, '')}"}

        def has_changed(index: int) -> bool | None:
            judge = self.compare(index, tuple(dict.fromkeys((Check.BUILD, aspect))))
            changed = judge.changed.get(aspect) if judge else None
            if judge and aspect is Check.BUILD and judge.outcome == "fails-in-both":
                changed = False
            told = (
                judge.answers[aspect if changed is not None or judge.outcome == "builds" else Check.BUILD]
                if judge
                else ""
            )
            steps[index] = f"{ {None: 'cannot be tested', True: 'changed', False: 'the same'}[changed] }: {told}"
            return changed

        same, changed = first_change(len(self.line), has_changed)
        return Bisection(
            model=self.model.name,
            aspects=(aspect,),
            last_same=self.line[same].name,
            first_changed=self.line[changed].name,
            untested=tuple(spec.name for spec in self.line[same + 1 : changed]),
            steps=tuple((self.line[index].name, steps[index]) for index in sorted(steps)),
        )
