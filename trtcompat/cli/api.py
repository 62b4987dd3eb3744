"""`trtcompat api`: ask the catalog what differs between releases."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from trtcompat.catalog.history import advice, events
from trtcompat.catalog.surface import CHANGE_KINDS, ApiChange, describe, diff_surfaces, resolve
from trtcompat.catalog.tables import Domain, load_table
from trtcompat.cli.scan import matrix_option, release_argument
from trtcompat.errors import InputError
from trtcompat.releases import Flavor, Release

SCHEMA_VERSION = 1
_PREFIXES = ("tensorrt.", "tensorrt_rtx.", "tensorrt_lean.", "tensorrt_dispatch.", "trt.", "nvinfer1.", "nvonnxparser.")
_format_option = click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True
)


@click.group("api")
def command() -> None:
    """Query the catalog of TensorRT's API. Needs no TensorRT."""


@command.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--domain",
    type=click.Choice([domain.value for domain in Domain]),
    default="python",
    show_default=True,
    help="Which API to compare.",
)
@_format_option
@matrix_option
def diff(a: str, b: str, domain: str, form: str, matrix: Path | None) -> None:
    """List what differs from release A to release B, in either direction and across flavors."""
    source, target = release_argument(a, matrix), release_argument(b, matrix)
    table = load_table(Domain(domain))
    changes = [
        _change(table.domain, change, target) for change in diff_surfaces(table.surface(source), table.surface(target))
    ]
    notices = list(dict.fromkeys(filter(None, map(table.stand_in_notice, (source, target)))))
    counts = Counter(change["kind"] for change in changes)
    if form == "json":
        document = {"source": str(source), "target": str(target), "domain": domain, "notices": notices}
        _print_json({**document, "counts": {kind: counts[kind] for kind in CHANGE_KINDS}, "changes": changes})
        return
    for kind in filter(counts.get, CHANGE_KINDS):
        click.echo("\n".join([f"{kind.capitalize()} ({counts[kind]})", *_listing(kind, changes), ""]))
    summary = ", ".join(f"{counts[kind]} {kind}" for kind in CHANGE_KINDS)
    click.echo("\n".join([*notices, f"{table.domain.label}, {source.short} to {target.short}: {summary}."]))


def _change(domain: Domain, change: ApiChange, target: Release) -> dict[str, Any]:
    record: dict[str, Any] = {**dataclasses.asdict(change), "symbol": domain.spell(change.symbol)}
    if change.kind == "removed":
        record |= dataclasses.asdict(advice(domain, change.symbol, target))
    return record


def _listing(kind: str, changes: list[dict[str, Any]]) -> Iterator[str]:
    listed = [change for change in changes if change["kind"] == kind]
    cause = None
    for change in sorted(listed, key=lambda change: change.get("cause", "")):
        if kind == "removed":
            if change["cause"] != cause:
                cause = change["cause"]
                yield f"  {cause}"
            yield f"    {change['symbol']}" + "".join(f" -> {name}" for name in change["replacements"][-1:])
        elif kind == "changed":
            yield f"  {change['symbol']}\n    was {change['before']}\n    now {change['after']}"
        elif kind == "renumbered":
            yield f"  {change['symbol']}: {change['before']} -> {change['after']}"
        else:
            yield f"  {change['symbol']}" + (
                f" ({change['after']})" if kind == "deprecated" and change["after"] else ""
            )


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("symbol")
@_format_option
def show(symbol: str, form: str) -> None:
    """Tell when SYMBOL came, was deprecated and went, and what replaces it.

    SYMBOL is a Python or C++ name, with or without its class, a trtexec option or a plugin's name:
    BuilderFlag.FP16, num_bindings, ILayer::setPrecision, --fp16, BatchedNMS_TRT.
    """
    found = [_story(domain, name) for domain, name in _matches(symbol)]
    if form == "json":
        _print_json({"symbols": found})
    else:
        click.echo("\n\n".join("\n".join(_told(story)) for story in found))


def _matches(text: str) -> list[tuple[Domain, str]]:
    wanted = text.strip().removesuffix("()").replace("::", ".")
    for prefix in _PREFIXES:
        wanted = wanted.removeprefix(prefix)
    domains = [Domain.CPP] if "::" in text else list(Domain)
    unions = {domain: load_table(domain).union(Flavor) for domain in domains}
    exact = [(domain, key) for domain, names in unions.items() if (key := resolve(names, wanted))]
    members = [(domain, key) for domain, names in unions.items() for key in names if key.endswith(f".{wanted}")]
    if exact or members:
        return exact or members
    import difflib

    spelled = {
        key.rpartition(".")[2] if "." not in wanted else domain.spell(key)
        for domain in unions
        for key in unions[domain]
    }
    close = difflib.get_close_matches(wanted, sorted(spelled), n=1)
    hint = f'Did you mean "{close[0]}"?' if close else "Spell it like BuilderFlag.FP16, ILayer::setPrecision or --fp16."
    raise InputError(f"no release in the catalog has {json.dumps(text)}. {hint}")


def _story(domain: Domain, name: str) -> dict[str, Any]:
    table = load_table(domain)
    flavors = list(Flavor) if domain is Domain.PYTHON else [Flavor.FULL]
    histories = {flavor: events(domain, name, flavor) for flavor in flavors}
    flavor = next(flavor for flavor in flavors if histories[flavor])
    first_of = {event.change.kind: event.release.short for event in reversed(histories[flavor])}
    forms = table.forms(name, flavor)
    newest, current = forms[-1]
    last = next(form for _, form in reversed(forms) if form)
    advised = advice(domain, name, newest) if current is None or current.deprecated else None
    return {
        "symbol": domain.spell(name),
        "domain": domain.value,
        "kind": last.kind,
        "form": describe(last),
        "added": first_of["added"],
        "deprecated": last.deprecated_in or first_of.get("deprecated"),
        "removed": None if current else histories[flavor][-1].release.short,
        "replacements": list(advised.replacements) if advised else [],
        "remedy": advised.remedy if advised and advised.cause != "Changed API" else "",
        "history": {
            flavor.value: {
                "covers": [table.of_flavor(flavor)[index].short for index in (0, -1)],
                "events": [{"release": event.release.short, **dataclasses.asdict(event.change)} for event in history],
            }
            for flavor, history in histories.items()
        },
    }


def _told(story: dict[str, Any]) -> Iterator[str]:
    yield f"{story['symbol']} ({Domain(story['domain']).label} {story['kind']})"
    lacking = [flavor for flavor, history in story["history"].items() if not history["events"]]
    for history in story["history"].values():
        oldest, newest = history["covers"]
        for event in history["events"]:
            kind = "present" if event["kind"] == "added" and event["release"] == oldest else event["kind"]
            detail = f": {event['after']}" if event["after"] not in ("", story["kind"]) else ""
            yield f"  {event['release']:<15}{kind}{detail}"
        if history["events"] and history["events"][-1]["kind"] != "removed":
            yield f"  {newest:<15}still present (the newest in the catalog)"
    if lacking:
        yield f"  Not in: {', '.join(lacking)}"
    if story["remedy"]:
        yield f"  {story['remedy']}"


def _print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps({"schema_version": SCHEMA_VERSION, **document}, indent=2))
