"""Drive an allocator through TensorRT's real C++ trampoline, attached to nothing and with no GPU."""

import functools
import inspect
import operator
import warnings
from collections.abc import Callable
from typing import Any

from trtcompat.errors import InputError
from trtcompat.records.allocators import AllocatorDryRunResult
from trtcompat.records.base import Status
from trtcompat.runtime.lines import ApiLine, Capability, detect, line_of

# They tell the two arguments apart, and each is harmless in the other's place: 1 is also CUDA's legacy stream.
_FLAGS, _STREAM = 1, 0


def dry_run_allocator(
    size: int, alignment: int, allocator: Any = None, *, line: ApiLine | None = None
) -> AllocatorDryRunResult:
    """Ask for one block and give it back, as TensorRT would.

    `allocator` is an `IGpuAllocator` or a subclass that takes no arguments; the default one allocates nothing.
    """
    line = line_of(allocator, line) if allocator is not None else line or detect()
    size, alignment = _unsigned("size", size), _unsigned("alignment", alignment)
    spy = _Spy()
    try:
        instance = _instance(line, allocator)
        spy.drive(line, instance, size, alignment)
    except _Failure as failure:
        spy.failure = spy.failure or failure
    return AllocatorDryRunResult(
        line=line.info,
        invocation_count=spy.calls,
        failure_count=int(spy.failure is not None),
        last_size=size,
        last_alignment=alignment,
        last_status=spy.failure.status if spy.failure else Status.OK,
        diagnostic=str(spy.failure or f"called with ({', '.join(spy.order)})"),
        argument_order=spy.order,
    )


@functools.cache
def stream_comes_first(line: ApiLine) -> bool:
    """Whether this release calls `allocate_async` with stream before flags. Observed, so it holds for any release."""
    return dry_run_allocator(1, 1, line=line).argument_order[2:] == ("stream", "flags")


def allocator_base(line: ApiLine) -> Any:
    return getattr(line.module, "IGpuAsyncAllocator" if line.has(Capability.ASYNC_ALLOCATOR) else "IGpuAllocator")


class _Failure(Exception):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Spy:
    """Stands between the trampoline and the allocator's methods, since the trampoline swallows exceptions."""

    def __init__(self) -> None:
        self.calls = 0
        self.order: tuple[str, ...] = ()
        self.failure: _Failure | None = None

    def drive(self, line: ApiLine, instance: Any, size: int, alignment: int) -> None:
        base = line.module.IGpuAllocator
        modern = line.has(Capability.ASYNC_ALLOCATOR)
        suffix = "_async" if modern and isinstance(instance, allocator_base(line)) else ""
        stand_ins: dict[str, Callable[..., Any]] = {
            "allocate" + suffix: self._allocate,
            "deallocate" + suffix: self._deallocate,
        }
        for name in stand_ins:
            if not _is_overridden(instance, name):
                hint = "" if suffix else " On a plain IGpuAllocator, TensorRT ignores the _async overrides."
                raise _Failure(Status.NOT_IMPLEMENTED, f"{type(instance).__name__} does not define {name}.{hint}")
        own = {name: vars(instance)[name] for name in stand_ins if name in vars(instance)}
        vars(instance).update({name: self._guard(call, getattr(instance, name)) for name, call in stand_ins.items()})
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                entry, stream = ("_async", [_STREAM]) if modern else ("", [])
                block = getattr(base, "allocate" + entry)(instance, size, alignment, _FLAGS, *stream)
                if block is not None:
                    getattr(base, "deallocate" + entry)(instance, block, *stream)
        except TypeError:
            raise _Failure(Status.INVALID_STATE, "the allocator's __init__ must call its base class's.") from None
        finally:
            for name in stand_ins:
                del vars(instance)[name]
            vars(instance).update(own)
        if not self.calls:
            raise _Failure(Status.INVALID_STATE, "TensorRT's trampoline did not reach the allocator.")

    def _guard(self, stand_in: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: int) -> Any:
            try:
                return stand_in(method, *arguments)
            except Exception as error:
                self._fail(Status.RUNTIME_ERROR, f"the allocator raised {type(error).__name__}: {error}")
                return 0

        return guarded

    def _fail(self, status: Status, message: str) -> None:
        self.failure = self.failure or _Failure(status, message)

    def _allocate(self, method: Callable[..., Any], size: int, alignment: int, *rest: int) -> int:
        self.calls += 1
        self.order = ("size", "alignment", *("flags" if value == _FLAGS else "stream" for value in rest))
        if alignment == 0 or alignment & alignment - 1:
            self._fail(Status.INVALID_ARGUMENT, f"alignment {alignment} is not a power of two.")
            return 0
        expected = [_role(name) for name in list(inspect.signature(method).parameters)[2:4]]
        if any(role and role != given for role, given in zip(expected, self.order[2:], strict=False)):
            self._fail(
                Status.INVALID_ARGUMENT,
                f"stream and flags are swapped: this release calls the allocator with ({', '.join(self.order)}).",
            )
        address = operator.index(method(size, alignment, *rest) or 0)
        if size and not address:
            self._fail(Status.OUT_OF_MEMORY, "the allocator returned a null pointer.")
        elif address % alignment:
            self._fail(Status.INVALID_STATE, f"the allocator returned a block that is not aligned to {alignment}.")
        return address

    def _deallocate(self, method: Callable[..., Any], *arguments: int) -> bool:
        if not method(*arguments):
            self._fail(Status.INVALID_STATE, "the allocator did not take its own block back: it must return True.")
        return True


def _role(parameter: str) -> str:
    roles = [role for role, word in (("stream", "stream"), ("flags", "flag")) if word in parameter.lower()]
    return roles[0] if len(roles) == 1 else ""


def _is_overridden(instance: Any, name: str) -> bool:
    method = getattr(instance, name, None)
    return callable(method) and not inspect.isbuiltin(getattr(method, "__func__", method))


def _unsigned(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or not 0 <= value < 1 << 64:
        raise InputError(f"the {name} must be an integer from 0 to 2**64 - 1, not {value!r}.")
    return operator.index(value)


def _instance(line: ApiLine, allocator: Any) -> Any:
    if allocator is None:
        allocator = _idle_allocator(line)
    kind = allocator if isinstance(allocator, type) else type(allocator)
    if not issubclass(kind, line.module.IGpuAllocator):
        raise InputError(f"{kind.__name__} is not a subclass of TensorRT {line.release}'s IGpuAllocator.")
    try:
        instance = allocator() if allocator is kind else allocator
    except Exception as error:
        raise _Failure(Status.RUNTIME_ERROR, f"{kind.__name__}() raised {type(error).__name__}: {error}") from None
    if not hasattr(instance, "__dict__"):
        raise _Failure(Status.NOT_SUPPORTED, f"{kind.__name__} has no __dict__, so its calls cannot be watched.")
    return instance


@functools.cache
def _idle_allocator(line: ApiLine) -> type:
    class IdleAllocator(allocator_base(line)):  # type: ignore[misc]
        """Answers with an aligned number that nothing will ever dereference."""

        def allocate(self, size: int, alignment: int, *_: int) -> int:
            return alignment

        def deallocate(self, *_: int) -> bool:
            return True

        allocate_async, deallocate_async = allocate, deallocate

    return IdleAllocator
