"""Verdicts on latency. They need the GPU to themselves, so run this file on its own."""

import os
import shutil
import sys
from pathlib import Path

import graphs
from documents import GUIDES, ON_A_GPU, follow
from driving import CROSSING, REPOSITORY
from graphs import node, tensor


def chain(length):
    nodes = [node("MatMul", [f"t{index}", "w"], [f"u{index}"]) for index in range(length)]
    nodes = [n for i, one in enumerate(nodes) for n in (one, node("Tanh", [f"u{i}"], [f"t{i + 1}"]))]
    shape = [1024, 1024]
    return graphs.model(nodes, [tensor("t0", shape)], [tensor(f"t{length}", shape)], {"w": graphs.normal(*shape) / 32})


def test_more_work_is_slower_and_the_same_work_is_not(gpu_user):
    short, long = (graphs.save(gpu_user.folder, f"chain{n}", chain(n)) for n in (8, 10))
    itself = ("--from", "rtx-1.6", "--to", "rtx-1.6", "--checks", "latency")
    assert gpu_user("check", short, *itself).code == 0
    assert "slower" in gpu_user("check", short, "--to-model", long, *itself).rules()


def test_every_check_passes_on_the_control(gpu_user):
    ended = gpu_user("check", graphs.save(gpu_user.folder, "control", graphs.unary("Relu")), *CROSSING)
    assert (ended.code, ended.report["depth"], ended.report["not_verified"]) == (0, "execute", [])


def test_the_guide_to_11_ends_compatible(gpu_user):
    shutil.copytree(REPOSITORY / "examples/detector", gpu_user.folder, dirs_exist_ok=True)
    before, _, after = GUIDES["detector"].read_text().partition(ON_A_GPU)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    follow(gpu_user, before, PATH=path, CUDA_VISIBLE_DEVICES="")
    follow(gpu_user, after, PATH=path)
