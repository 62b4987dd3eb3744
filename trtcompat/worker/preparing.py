"""Jobs for the controller's own Python: read a model and make its inputs, cut it, or collect ONNX's node tests."""

import json
from pathlib import Path

from trtcompat.errors import InputError, UnsupportedError
from trtcompat.models.feeds import make_feeds, profile_of
from trtcompat.models.graph import Graph
from trtcompat.models.output_kinds import output_kinds
from trtcompat.models.placeholder import placeholder_model
from trtcompat.protocol import Step
from trtcompat.protocol.conversion import ORIGINAL_NAME, ORIGINAL_SHA256, PRECISION
from trtcompat.protocol.jobs import (
    Failure,
    InspectModel,
    MakePlaceholder,
    ModelDescription,
    ModelPart,
    OperatorCase,
    OperatorCases,
    StillWorking,
)
from trtcompat.protocol.values import Feeds, Port
from trtcompat.worker.job import Job, JobFailed

_OUR_METADATA = (ORIGINAL_SHA256, ORIGINAL_NAME, PRECISION)


def inspect_model(request: InspectModel, job: Job) -> ModelDescription:
    feeds = Feeds()
    try:
        graph = Graph.read(Path(request.model))
        if request.choices:
            made = make_feeds(graph, request.choices)
            cases = {case: job.write_tensors(arrays) for case, arrays in made.cases.items()}
            feeds = Feeds(cases, made.shapes, made.values, (*made.notes, *graph.notes), tuple(made.doubts))
    except (InputError, UnsupportedError) as error:
        raise JobFailed(Failure(Step.BAD_INPUT, str(error))) from None
    operators = graph.operators()
    return ModelDescription(
        ports=tuple(Port(one.name, one.is_input, one.dtype, one.shape) for one in (*graph.inputs, *graph.outputs)),
        precisions=tuple(graph.precisions()),
        weights=graph.external_weights,
        nodes=job.write_bytes(json.dumps(graph.node_list()).encode()),
        output_kinds=output_kinds(graph),
        feeds=feeds,
        operators=tuple(operators),
        custom_operators=tuple(name for name, is_known in operators.items() if not is_known),
        metadata={one.key: one.value for one in graph.model.metadata_props if one.key in _OUR_METADATA},
    )


def make_placeholder(request: MakePlaceholder, job: Job) -> ModelPart:
    return ModelPart(job.write_bytes(placeholder_model(request.ports, request.shape_tensors)))


def export_operator_cases(job: Job) -> OperatorCases:
    from trtcompat.models.node_tests import node_tests

    cases = []
    for test in node_tests():
        feeds = Feeds({"test": job.write_tensors(test.inputs)}, *profile_of([test.inputs]))
        model, precisions = job.write_bytes(test.serialized), tuple(Graph(test.model).precisions())
        cases.append(OperatorCase(test.name, test.operator, model, precisions, feeds, job.write_tensors(test.outputs)))
        job.send(StillWorking())
    return OperatorCases(tuple(cases))
