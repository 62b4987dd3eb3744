"""Observations written by hand, for judging and rendering what only a GPU could produce."""

import uuid

import numpy as np

from trtcompat.compare.verdict import judge_run
from trtcompat.protocol import Step
from trtcompat.store.files import Blobs
from trtcompat.store.observations import (
    Built,
    Comparison,
    EnvironmentInfo,
    Feeds,
    File,
    Gpu,
    Model,
    ModelFile,
    Place,
    Port,
    Ran,
    Side,
    Tensor,
)
from trtcompat.store.runs import new_run
from trtcompat.store.settings import Check, ModelSettings


class Observer:
    def __init__(self, folder):
        self.blobs = Blobs(folder / "blobs")
        self.folder = folder

    def tensor(self, values, dtype=None):
        array = np.asarray(values, dtype or (np.float32 if isinstance(values, list) else None))
        file = self.folder / uuid.uuid4().hex
        array.tofile(file)
        return Tensor(blob=self.blobs.adopt(file), dtype=array.dtype.name, shape=array.shape)

    def ran(self, values):
        if isinstance(values, Step):
            return Ran(step=values, message="why")
        if isinstance(values, tuple):  # The usual result, and an odd one.
            usual, odd = ({"opt": {"y": self.tensor(one)}} for one in values)
            return Ran(step=Step.OK, outputs=usual, variants=odd)
        return Ran(step=Step.OK, outputs={"opt": {"y": self.tensor(values)}})

    def comparison(self, old, new, reference=None, name="m.onnx", checks=(), settings=None, **fields):
        ports = (Port(name="y", is_input=False, dtype="float32", shape=None),)
        built = Built(step=Step.OK, ports=ports, precisions=("fp32",))
        file = ModelFile(file=File(path=name, digest="0" * 64), ports=ports)
        sides = [
            Side(environment=EnvironmentInfo(name=n), built=built, ran=self.ran(v)) for n, v in (("A", old), ("B", new))
        ]
        return Comparison(
            model=Model(name=name, settings=settings or ModelSettings(), source=file, target=file, feeds=Feeds()),
            place=Place(gpu=Gpu(name="GPU")),
            checks=(Check.BUILD, Check.OUTPUTS, *checks),
            source=sides[0],
            target=sides[1],
            reference=None if reference is None else self.ran(reference),
            **fields,
        )

    def judge(self, *comparisons, command="check", **fields):
        return judge_run(new_run(command, source="A", target="B", comparisons=comparisons, **fields), self.blobs)
