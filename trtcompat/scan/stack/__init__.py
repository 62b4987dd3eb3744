"""Check the stack around a project's code: its machines, pins, images, libraries and serving configuration.

Readers turn each file into plain facts. When all are read, rules judge the facts against the support table.
"""

import itertools
from collections.abc import Iterator, Sequence

from trtcompat.catalog.machines import Platform
from trtcompat.findings import Finding, Location
from trtcompat.scan.files import Kind
from trtcompat.scan.sources import Source, Unreadable
from trtcompat.scan.stack.facts import Fact
from trtcompat.scan.stack.readers.libraries import read_libraries
from trtcompat.scan.stack.readers.machines import read_dla, read_gpus, read_images, read_runtimes
from trtcompat.scan.stack.readers.requirements import read_providers, read_requirements
from trtcompat.scan.stack.readers.serving import read_deepstream, read_triton
from trtcompat.scan.stack.readers.text import Text
from trtcompat.scan.upgrade import Upgrade

__all__ = ["judge_stack", "read_facts"]

_MAX_FACTS = 1000
"""The rules compare each fact with the others of its file."""
_READERS = (
    read_requirements,
    read_providers,
    read_images,
    read_runtimes,
    read_gpus,
    read_dla,
    read_libraries,
    read_deepstream,
)


def read_facts(source: Source, kind: Kind) -> list[Fact]:
    text = Text(source, kind)
    readers = (read_triton,) if kind is Kind.TRITON else _READERS
    facts = list(itertools.islice((fact for reader in readers for fact in reader(text)), _MAX_FACTS + 1))
    if len(facts) > _MAX_FACTS:
        reason = f"it has over {_MAX_FACTS} pins, images, libraries or settings; split it or --exclude it"
        raise Unreadable(reason, always_matters=True)
    return facts


def judge_stack(facts: Sequence[Fact], upgrade: Upgrade, platform: Platform, root: Location) -> Iterator[Finding]:
    """Findings about `platform`, which no file states, are placed at `root`."""
    if not facts and platform == Platform():
        return
    from trtcompat.scan.stack.rules import dependents, libraries, machines, pins, serving
    from trtcompat.scan.stack.rules.stack import Stack

    stack = Stack(facts, upgrade, platform)
    yield from machines.judge_stated(stack, root)
    yield from machines.judge_implied(stack)
    yield from pins.judge_pins(stack)
    yield from dependents.judge_dependents(stack)
    yield from dependents.judge_bundles(stack)
    yield from libraries.judge_libraries(stack)
    yield from serving.judge_settings(stack)
    yield from serving.judge_served_types(stack, upgrade.evidence.model_tensors)
