"""Differences between I/O contracts: names, types, shapes and profiles."""

from collections.abc import Iterator, Sequence

from trtcompat.store.observations import Port


def _title(port: Port) -> str:
    return f"{'input' if port.is_input else 'output'} {port.name}"


def _shape(port: Port) -> str:
    return "no rank" if port.shape is None else str(list(port.shape))


def contract_changes(old: Sequence[Port], new: Sequence[Port]) -> Iterator[str]:
    """What a caller of the old engine would trip over."""
    before, after = ({_title(port): port for port in ports} for ports in (old, new))
    yield from (f"{title} is gone" for title in before if title not in after)
    yield from (f"{title} is new" for title in after if title not in before)
    for title, was in before.items():
        now = after.get(title, was)
        if was.dtype != now.dtype:
            yield f"{title} was {was.dtype} and is {now.dtype}"
        if was.shape != now.shape:
            yield f"{title} was {_shape(was)} and is {_shape(now)}"
        elif was.profile != now.profile:
            yield f"{title} had the profile {was.profile} and has {now.profile}"
    if before.keys() == after.keys() and list(before) != list(after):
        yield f"the order was {', '.join(before)} and is {', '.join(after)}"


def departures(declared: Sequence[Port], actual: Sequence[Port]) -> Iterator[str]:
    """Where TensorRT does not give what the ONNX file declares. A dimension that either leaves open is no departure."""
    found = {_title(port): port for port in actual}
    for port in declared:
        title = _title(port)
        if (got := found.get(title)) is None:
            yield f"{title} is missing or renamed"
            continue
        if port.dtype and port.dtype != got.dtype:
            yield f"{title} is {got.dtype}, but ONNX says {port.dtype}"
        if port.shape is None:
            if port.is_input:
                yield f"{title} is {_shape(got)}, but ONNX gives it no rank"
        elif got.shape is not None and (
            len(port.shape) != len(got.shape)
            or any(-1 not in pair and pair[0] != pair[1] for pair in zip(port.shape, got.shape, strict=True))
        ):
            yield f"{title} is {_shape(got)}, but ONNX says {_shape(port)}"
