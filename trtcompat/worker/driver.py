"""Ask the NVIDIA driver a question and print the answer as JSON. Run as a script; it needs only the standard library.

With no argument: the GPUs. With a GPU's UUID: how busy it is, in percent, once it has had a moment to settle.
"""

import ctypes
import glob
import json
import os
import sys
import time

_NO_DEVICE = 100
_CAPABILITY_ATTRIBUTES = (75, 76)
_SETTLE_SECONDS = 3
_IDLE_PERCENT = 10


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def _management() -> ctypes.CDLL | None:
    nvml = _library("libnvidia-ml.so.1")
    return nvml if nvml and nvml.nvmlInit_v2() == 0 else None


def inventory() -> dict[str, object]:
    driver = _library("libcuda.so.1")
    status = driver.cuInit(0) if driver else None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if driver is None or status:
        hidden = visible is not None and (status == _NO_DEVICE or visible in ("", "-1"))
        if hidden or not glob.glob("/dev/nvidia[0-9]*"):
            return {}
        cause = f"fails with CUDA error {status}" if driver else "libcuda.so.1 cannot be loaded"
        return {"problem": f"this machine has an NVIDIA GPU, but its driver {cause}"}
    count, cuda, version = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(96)
    driver.cuDeviceGetCount(ctypes.byref(count))
    driver.cuDriverGetVersion(ctypes.byref(cuda))
    if nvml := _management():
        nvml.nvmlSystemGetDriverVersion(version, len(version))
    selectors = visible.split(",") if visible else [str(index) for index in range(count.value)]
    shared = {"driver": version.value.decode(), "cuda": cuda.value}
    return {"gpus": [{**_describe(driver, n), "selector": selectors[n].strip(), **shared} for n in range(count.value)]}


def _describe(driver: ctypes.CDLL, index: int) -> dict[str, object]:
    device, number, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    driver.cuDeviceGetUuid_v2(identity, device)
    capability = []
    for attribute in _CAPABILITY_ATTRIBUTES:
        driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, device)
        capability.append(number.value)
    digits = identity.raw.hex()
    return {
        "index": index,
        "name": name.value.decode(),
        "uuid": "-".join(("GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])),
        "compute_capability": capability,
        "memory": memory.value,
    }


def busy_percent(uuid: str) -> int | None:
    """0 if it is idle, and None where the driver does not say, as on a Jetson or a MIG slice."""
    nvml, device, rates = _management(), ctypes.c_void_p(), (ctypes.c_uint * 2)()
    if nvml is None or nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device)):
        return None
    deadline = time.monotonic() + _SETTLE_SECONDS
    while nvml.nvmlDeviceGetUtilizationRates(device, rates) == 0:
        if rates[0] <= _IDLE_PERCENT:
            return 0
        if time.monotonic() > deadline:
            return int(rates[0])
        time.sleep(0.03)
    return None


if __name__ == "__main__":
    print(json.dumps(busy_percent(sys.argv[1]) if sys.argv[1:] else inventory()))
