"""The job that cuts a model after a node. The model stays loaded, since a search makes many such cuts."""

import functools
from pathlib import Path

from trtcompat.models.cutting import Beginnings
from trtcompat.protocol.jobs import CutModel, ModelPart
from trtcompat.worker.job import Job

_beginnings_of = functools.lru_cache(maxsize=1)(Beginnings)


def cut_model(request: CutModel, job: Job) -> ModelPart:
    return ModelPart(job.write_bytes(_beginnings_of(Path(request.model)).first_nodes(request.count)))
