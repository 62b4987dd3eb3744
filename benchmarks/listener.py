"""Inference with trtcompat's metadata-only listener against an empty Python listener. Needs TensorRT and a GPU.

python benchmarks/listener.py
"""

import statistics
import tempfile
import time
from pathlib import Path

import networks
import numpy as np

import trtcompat
from trtcompat.runtime.engines import Build, load_engine
from trtcompat.runtime.runner import Runner


def seconds(runner: Runner, count: int = 10) -> float:
    began = time.perf_counter()
    for _ in range(count):
        runner.execute()
    return (time.perf_counter() - began) / count


def main() -> None:
    line = trtcompat.detect()

    class Empty(line.module.IDebugListener):
        def process_debug_tensor(self, addr, location, type, shape, name, stream):
            return True

    build = Build(line)
    parser = line.module.OnnxParser(build.network, build.log.logger)
    with tempfile.TemporaryDirectory() as folder:
        parser.parse_from_file(str(networks.resnet50(Path(folder, "resnet50.onnx"))))
    build.network.mark_unfused_tensors_as_debug_tensors()
    empty, ours = [], []
    with Runner(line, load_engine(line, build.plan())) as runner:
        runner.bind({"x": np.ones((1, 3, 224, 224), np.float32)})
        trtcompat.set_debug_listener(runner.context, Empty())
        runner.context.unfused_tensors_debug_state = True
        for _ in range(5):
            empty.append(seconds(runner))
            with trtcompat.capture_tensors(runner.context) as captured:
                ours.append(seconds(runner))
    baseline, measured = statistics.median(empty), statistics.median(ours)
    print(f"TensorRT {line.release}, ResNet-50, {len(captured) // 10} callbacks an inference")
    print(f"empty {baseline * 1e3:.2f} ms, trtcompat {measured * 1e3:.2f} ms: {measured / baseline:.2f}x (target 1.2x)")


if __name__ == "__main__":
    main()
