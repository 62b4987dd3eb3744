import os
import re
import shutil
import subprocess
import sys

from documents import GUIDES, ON_A_GPU, follow
from driving import REPOSITORY
from packaging.requirements import Requirement

from trtcompat.matrix.loading import tomllib


def test_a_wheel_works_outside_the_checkout_and_the_guides_can_be_followed_with_it(user):
    uv, venv = (sys.executable, "-m", "uv", "-q"), user.home / "venv"
    subprocess.run([*uv, "build", "--out-dir", user.home / "dist", REPOSITORY], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv / "bin/python", *user.home.glob("dist/*.whl")], check=True)
    program = [venv / "bin/trtcompat"]
    assert user("run", program=program).code == 0
    assert "fleet` extra" in user("run", "--scheduler", "127.0.0.1:1", program=program).output
    for example, guide in GUIDES.items():
        user.folder = shutil.copytree(REPOSITORY / "examples" / example, user.home / example)
        follow(user, guide.read_text().partition(ON_A_GPU)[0], PATH=f"{venv}/bin:{os.environ['PATH']}", PYTHONPATH="")


def test_the_noxfile_asks_for_the_versions_that_the_project_does():
    header = re.search(r"# /// script\n(.*?)# ///", (REPOSITORY / "noxfile.py").read_text(), re.S)[1]
    asked = tomllib.loads(re.sub(r"^# ?", "", header, flags=re.M))["dependencies"]
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["nox"]]
    assert set(map(Requirement, asked)) <= set(map(Requirement, declared))
