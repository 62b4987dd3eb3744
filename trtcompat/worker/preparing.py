"""Jobs for the controller's own Python: read a model, make its inputs, and ask onnxruntime."""

import json
from pathlib import Path
from typing import Any

from trtcompat.errors import InputError, UnsupportedError
from trtcompat.models.feeds import Choices, make_feeds, profile_of
from trtcompat.models.graph import Graph, first_nodes
from trtcompat.protocol import Job, Step
from trtcompat.worker.tensors import read_tensors, write_bytes, write_tensors


def inspect(job: Job) -> dict[str, Any]:
    """Describe a model and, if the request has settings, make its inputs."""
    try:
        graph = Graph.read(Path(job.request["model"]))
        result = _describe(job, graph)
        if (settings := job.request["settings"]) is not None:
            feeds = make_feeds(graph, Choices(**settings))
            cases = {case: write_tensors(job, arrays) for case, arrays in feeds.cases.items()}
            result["feeds"] = {"cases": cases, "shapes": feeds.shapes, "values": feeds.values, "notes": feeds.notes}
    except (InputError, UnsupportedError) as error:
        return {"problem": str(error)}
    return result


def cut(job: Job) -> dict[str, str]:
    return {"model": write_bytes(job, first_nodes(Path(job.request["model"]), job.request["count"]))}


def reference(job: Job) -> dict[str, Any]:
    from trtcompat.models.reference import Reference, ReferenceFailure

    try:
        session = Reference(Path(job.request["model"]), job.request.get("expose", ()))
        outputs = {
            case: write_tensors(job, session.run(read_tensors(job, tensors)))
            for case, tensors in job.request["cases"].items()
        }
    except ReferenceFailure as error:
        return {"step": Step.NOT_RUN, "message": str(error)}
    return {"step": Step.OK, "outputs": outputs}


def export_operators(job: Job) -> list[dict[str, Any]]:
    from trtcompat.models.node_tests import node_tests

    exported = []
    for case in node_tests():
        graph = Graph(case.model)
        shapes, values = profile_of([case.inputs])
        exported.append(
            {
                "name": case.name,
                "operator": case.operator,
                "model": write_bytes(job, case.serialized),
                "precisions": graph.precisions(),
                "feeds": {"cases": {"test": write_tensors(job, case.inputs)}, "shapes": shapes, "values": values},
                "expected": write_tensors(job, case.outputs),
            }
        )
        job.emit("exported")
    return exported


def _describe(job: Job, graph: Graph) -> dict[str, Any]:
    return {
        "ports": [vars(port) | {"dimension_names": None} for port in (*graph.inputs, *graph.outputs)],
        "precisions": graph.precisions(),
        "weights": graph.external_weights,
        "nodes": write_bytes(job, json.dumps(graph.node_list()).encode()),
    }
