"""Each code cell of a notebook is read in its own language, or is named."""

import json

import pytest

from trtcompat.findings import Verdict

PYTHON = "import tensorrt as trt\nx = trt.BuilderFlag.FP16"
SHELL = "cd models\ntrtexec --onnx=a.onnx --fp16"
CPP = "#include <NvInfer.h>\nauto k = nvinfer1::BuilderFlag::kFP16;"


def notebook(*cells, **more):
    return {"a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells], **more})}


@pytest.mark.parametrize(
    ("magic", "body"),
    [
        *((magic, PYTHON) for magic in ("%%memit", "%%script python", "%%script /usr/bin/env python3.11", "%%debug")),
        *((magic, PYTHON) for magic in ("%%timeit -n 3", "%%capture out\n%%time", '%%writefile -a "src/b.py"')),
        *((magic, SHELL) for magic in ("%%shell", "%%sx", "%%!", "%%script --bg zsh", "%%capture\n%%bash", "%%cmd")),
        *((magic, SHELL) for magic in ("#@title Build\n%%shell", "%%writefile run\n#!/bin/sh", "%%file a.sbatch")),
        *((magic, CPP) for magic in ("%%writefile b.cpp", "%%writefile src/b.cu", "%%cuda")),
        ("%%writefile Dockerfile", "FROM a\nRUN trtexec --onnx=a.onnx --fp16"),
        ("%%writefile Makefile", "a:\n\ttrtexec --onnx=a.onnx --fp16"),
        ("%%writefile ci.yml", "steps:\n  - run: trtexec --onnx=a.onnx --fp16"),
        ("%%writefile requirements.txt", "numpy\ntensorrt"),
        ("import tensorrt as trt", "%memit trt.BuilderFlag.FP16"),
        ("import tensorrt as trt", "best = %timeit -o trt.BuilderFlag.FP16"),
        ("", "%%timeit -n 1 import tensorrt; tensorrt.BuilderFlag.FP16"),
    ],
)
def test_a_cell_is_read_in_the_language_of_its_magic(scan, magic, body):
    cell = f"{magic}\n{body}"
    result = scan(notebook("x = 1", "%%writefile other.cpp\nint y;", cell))
    (place,) = [finding.location for finding in result.findings]
    assert (place.cell, place.line, place.source) == (3, cell.count("\n") + 1, cell.rpartition("\n")[2])
    assert result.gaps == ()


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        ([f"%%remote gpu1\n{SHELL}"], Verdict.INCOMPLETE),
        ([f"%%cython\n{PYTHON}"], Verdict.INCOMPLETE),
        ([f"%%writefile a.pyx\n{PYTHON}"], Verdict.INCOMPLETE),
        ([f"%%writefile $script\n{PYTHON}"], Verdict.INCOMPLETE),
        (["%%mine\nF.FP16", "from tensorrt import BuilderFlag as F"], Verdict.INCOMPLETE),
        (["%mine trt.BuilderFlag.FP16"], Verdict.INCOMPLETE),
        (["%%mine\nx = 1"], Verdict.COMPATIBLE),
        ([f"%%markdown\n{PYTHON}"], Verdict.COMPATIBLE),
        ([f"%%script false --no-raise-error\n{PYTHON}"], Verdict.COMPATIBLE),
        (["%%writefile names.csv\nplatform,tensorrt_plan"], Verdict.COMPATIBLE),
    ],
)
def test_a_cell_that_is_not_read_is_named(scan, cells, verdict):
    result = scan(notebook(*cells))
    assert (result.verdict, ["a.ipynb: cell 1: " in gap for gap in result.gaps]) == (verdict, [True])


@pytest.mark.parametrize(
    ("language", "cell", "verdict"),
    [("bash", SHELL, "breaks"), ("C++17", CPP, "breaks"), ("julia", SHELL, "incomplete")],
)
def test_the_kernel_gives_the_default_language(scan, language, cell, verdict):
    assert scan(notebook(cell, metadata={"kernelspec": {"language": language}})).verdict == verdict


@pytest.mark.parametrize("text", ['{"cells": [{"cell_type": "code", "sour', "[]", '{"cells": [1]}', "[" * 100_000])
def test_a_damaged_notebook_is_incomplete(scan, text):
    assert scan({"a.ipynb": text}).verdict is Verdict.INCOMPLETE


def test_a_comment_does_not_reach_into_the_next_cell(scan):
    line = "trt.BuilderFlag.FP16"
    assert scan(notebook("import tensorrt as trt\n# trtcompat: ignore", line)).verdict is Verdict.BREAKS
    assert scan(notebook("import tensorrt as trt", f"# trtcompat: ignore\n{line}")).verdict is Verdict.COMPATIBLE
    assert scan(notebook("!trtexec --fp16  # trtcompat: ignore[trtexec-flag]")).verdict is Verdict.COMPATIBLE
