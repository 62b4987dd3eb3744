"""Which GPUs this machine has, asked of the driver in a child process, and which of them a run uses."""

import os
import sys
from pathlib import Path

import msgspec

from trtcompat.environments.children import Children
from trtcompat.environments.code import PACKAGE
from trtcompat.errors import InputError, suggest
from trtcompat.store.cache import Cache
from trtcompat.store.observations import Gpu

_DRIVER_SECONDS = 120


class Inventory(msgspec.Struct, frozen=True):
    gpus: tuple[Gpu, ...] = ()
    problem: str = ""
    """Set when the machine has a GPU that its driver will not give us."""


def ask_driver(*arguments: str) -> tuple[int, str]:
    script = PACKAGE / "worker" / "driver.py"
    code, output = Children().run([sys.executable, "-I", "-S", str(script), *arguments], _DRIVER_SECONDS)
    return code, output.strip().rpartition("\n")[2]


def find_gpus(cache: Cache) -> Inventory:
    # Starting the driver takes up to seconds, so its answer is kept for as long as nothing it depends on changes.
    files = (Path("/proc/sys/kernel/random/boot_id"), Path("/proc/driver/nvidia/version"))
    devices = sorted(Path("/dev").glob("nvidia[0-9]*"))
    key = (
        "gpus",
        os.uname().nodename,
        [file.read_text() if file.exists() else "" for file in files],
        [(device.name, device.stat().st_ctime_ns) for device in devices],
        {name: value for name, value in os.environ.items() if name.startswith(("CUDA_", "NVIDIA_", "LD_"))},
    )
    if devices and (known := cache.facts.get(key, Inventory)):
        return known
    code, answer = ask_driver()
    if code:
        return Inventory(problem=f"asking the NVIDIA driver for its GPUs failed: {answer or f'exit code {code}'}")
    inventory = msgspec.json.decode(answer, type=Inventory)
    if devices and inventory.gpus:
        cache.facts.put(key, inventory)
    return inventory


def select_gpus(gpus: tuple[Gpu, ...], choice: str) -> list[Gpu | None]:
    """`choice` is empty (one of each model), `all`, `none`, or a list of indexes, UUIDs and parts of model names."""
    choice = choice.strip()
    if choice.lower() == "none" or not (choice or gpus):
        return [None]
    if not gpus:
        raise InputError(f"--gpus {choice}: there is no GPU to choose from. Leave it out, or pass --gpus none.")
    if choice.lower() == "all":
        return list(gpus)
    if not choice:
        return list(_one_of_each(gpus))
    chosen: list[Gpu] = []
    for word in (word.strip() for word in choice.split(",")):
        exact = [gpu for gpu in gpus if word and word in (str(gpu.index), gpu.uuid, gpu.name)]
        is_name = bool(word) and not (word.isdigit() and len(word) < 3)
        found = exact or [gpu for gpu in gpus if is_name and word.lower() in gpu.name.lower()]
        if not found:
            known = [f"{gpu.index}" if word.isdigit() else gpu.name for gpu in gpus]
            raise InputError(f'--gpus: there is no GPU "{word}". {suggest(word, dict.fromkeys(known))}')
        chosen += [gpu for gpu in _one_of_each(tuple(found)) if gpu not in chosen]
    return list(chosen)


def _one_of_each(gpus: tuple[Gpu, ...]) -> list[Gpu]:
    return sorted({gpu.name: gpu for gpu in reversed(gpus)}.values(), key=lambda gpu: gpu.index)
