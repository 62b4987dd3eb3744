"""Which function does each job. Each is imported on first use, since no one environment can import them all."""

from typing import Any

from trtcompat.protocol import jobs
from trtcompat.worker.job import Job


def do(request: jobs.Request[Any], job: Job) -> object:
    """Do the job and return its reply, or raise `JobFailed`."""
    match request:
        case jobs.DescribeEnvironment():
            from trtcompat.worker.describing import describe_environment

            return describe_environment(job)
        case jobs.RunTests():
            from trtcompat.worker.testing import run_tests

            return run_tests(request, job)
        case jobs.BuildEngine():
            from trtcompat.worker.building import build_engine

            return build_engine(request, job)
        case jobs.BeginBuild():
            from trtcompat.worker.building import begin_build

            return begin_build(request, job)
        case jobs.LoadEngine() | jobs.DescribeEngine() | jobs.RunEngine() | jobs.CaptureTensors() | jobs.TimeEngine():
            from trtcompat.worker.running import use_engine

            return use_engine(request, job)
        case jobs.RunProgram():
            from trtcompat.worker.programs import run_program

            return run_program(request, job)
        case jobs.MakePlaceholder():
            from trtcompat.worker.preparing import make_placeholder

            return make_placeholder(request, job)
        case jobs.InspectModel():
            from trtcompat.worker.preparing import inspect_model

            return inspect_model(request, job)
        case jobs.CutModel():
            from trtcompat.worker.cutting import cut_model

            return cut_model(request, job)
        case jobs.CutPart():
            from trtcompat.worker.reducing import cut_part

            return cut_part(request, job)
        case jobs.RunReference():
            from trtcompat.worker.referencing import run_reference

            return run_reference(request, job)
        case jobs.EmulateModel():
            from trtcompat.worker.referencing import emulate_model

            return emulate_model(request, job)
        case jobs.EstimateRounding():
            from trtcompat.worker.referencing import estimate_rounding

            return estimate_rounding(request, job)
        case jobs.ConvertModel():
            from trtcompat.worker.converting import convert

            return convert(request, job)
        case jobs.ComputeMetric():
            from trtcompat.worker.scoring import compute_metric

            return compute_metric(request, job)
        case jobs.ExportOperatorCases():
            from trtcompat.worker.preparing import export_operator_cases

            return export_operator_cases(job)
    raise NotImplementedError(f"no function does {type(request).__name__}")
