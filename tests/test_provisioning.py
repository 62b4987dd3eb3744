"""What is installed for a release, and what the user is told when that fails. No large wheel is fetched."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from trtcompat.environments.children import Children
from trtcompat.environments.installer import Installer, path_with_pyenv, say_nothing, site_packages
from trtcompat.environments.plans import installs
from trtcompat.environments.provision import provision
from trtcompat.store.cache import Cache
from trtcompat.store.observations import Gpu
from trtcompat.store.settings import EnvironmentSpec

HOPPER = Gpu(name="Hopper", compute_capability=(9, 0), cuda=13000)
OUR_PYTHON = "{}.{}".format(*sys.version_info)
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def spec(release, **settings):
    return EnvironmentSpec(name=release, tensorrt=release, **settings)


def write_wheel(folder, name, version, files=(), requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
        for file in files:
            wheel.writestr(file, "")


@pytest.fixture
def installer(tmp_path):
    """Installs from empty wheels that have the names, the layout and the dependencies of 8.5's."""
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    files = ("tensorrt/__init__.py", "tensorrt/tensorrt.so", "tensorrt/libnvinfer.so.8")
    for version in ("8.5.2.2", "8.5.3.1"):
        write_wheel(wheels, "tensorrt", version, files, ["nvidia-cudnn-cu11"])
    for version in ("8.9", "9.1"):
        write_wheel(wheels, "nvidia-cudnn-cu11", version)
    for name in ("pytest", "numpy", "packaging", "ml_dtypes", "cuda-bindings"):
        write_wheel(wheels, name, "12.9")
    return Installer(Cache(tmp_path / "cache"), wheels, Children(), say_nothing)


def install(installer, release, gpu, python=OUR_PYTHON):
    return provision(spec(release, python_version=python), gpu, installer, installer.cache.root)


def shared_objects(installer):
    return sorted(
        file.name
        for folder in (installer.cache.folder / "environments").glob("*")
        for file in site_packages(folder).glob("tensorrt/*.so*")
    )


def test_the_plan_for_8_5():
    whole, bindings = installs(spec("8.5"), HOPPER)
    assert whole.requirements[:3] == ("tensorrt==8.5.3.1", "nvidia-cudnn-cu11<9", "cuda-bindings==12.*")
    assert (whole.has_libraries, whole.unbundle, whole.find_links) == (True, False, "")
    assert (bindings.has_libraries, bindings.unbundle) == (False, True)
    assert installs(spec("8.5"), None) == [bindings]


def test_the_plan_for_8_6_takes_its_libraries_from_nvidias_index():
    whole, bindings = installs(spec("8.6"), HOPPER)
    assert whole.requirements[:3] == ("tensorrt-bindings==8.6.1", "tensorrt-libs==8.6.1", "nvidia-cudnn-cu12<9")
    assert whole.find_links.endswith("nvidia.com/tensorrt-libs/")
    assert not bindings.find_links


def test_without_a_gpu_one_wheel_gives_its_bindings_alone(installer):
    environment = install(installer, "8.5", None)
    assert environment.bindings_only
    assert "nvidia-cudnn-cu11" not in environment.info.packages
    assert shared_objects(installer) == ["tensorrt.so"]


def test_with_a_gpu_a_patch_release_gets_its_build_and_an_old_cudnn(installer):
    environment = install(installer, "8.5.2", HOPPER)
    assert (environment.info.release, environment.info.shortfall) == ("8.5.2.2", "")
    assert environment.info.packages["nvidia-cudnn-cu11"] == "8.9"
    assert shared_objects(installer) == ["libnvinfer.so.8", "tensorrt.so"]


def test_libraries_that_cannot_be_installed_leave_the_bindings_and_the_cause(installer):
    next(installer.wheelhouse.glob("nvidia_cudnn_cu11-8.9-*")).unlink()
    environment = install(installer, "8.5", HOPPER)
    assert environment.bindings_only
    assert environment.info.shortfall.startswith("its libraries could not be installed")
    assert "nvidia-cudnn-cu11<9" in environment.info.shortfall


def test_a_python_that_is_not_there_is_named(installer):
    info = install(installer, "8.5", None, python="3.99").info
    assert "Python 3.99 was not found" in info.shortfall
    assert "python_version" in info.remedy


def test_pythons_that_pyenv_has_not_selected_come_last_on_the_path(tmp_path, monkeypatch):
    (folder := tmp_path / "versions" / "3.10.13" / "bin").mkdir(parents=True)
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin")
    assert path_with_pyenv() == f"/usr/bin:{folder}"


def test_a_patch_release_without_a_wheel_is_scanned_but_not_run(user):
    user.write("trtcompat.toml", '[env.old]\ntensorrt = "v10.16"\n[env.new]\ntensorrt = "10.16.99"\n')
    user.write("app.py", "import tensorrt as trt\ntrt.Logger()\n")
    ended = user("upgrade", "--from", "old", "--to", "new", "--verbose")
    assert ended.code == 3
    assert "10.16.1.11 stands in for 10.16.99" in ended.output
    assert "the package index has no wheel of TensorRT 10.16.99" in ended.output
    assert "Use 10.16.1.11" in ended.output


def compile_library(path, needs=None):
    linked = ["-Wl,--no-as-needed", str(needs)] if needs else []
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", f"-Wl,-soname,{path.name}", "-o", path, *linked, "-x", "c", "-"]
    subprocess.run(command, input=b"int unused;", check=True)
    return path


def run_on(user, site):
    user.write("trtcompat.toml", f'[env.own]\npython = "{sys.executable}"\nvariables = {{ PYTHONPATH = "{site}" }}\n')
    return user("run", "own", "--suite", "snapshot", "--verbose")


@needs_compiler
def test_one_wheel_whose_library_does_not_load_reports_what_is_missing(user, tmp_path):
    write_wheel(tmp_path, "tensorrt", "8.5.3.1")
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site := tmp_path / "site", "zip")
    cudnn = compile_library(tmp_path / "elsewhere" / "libcudnn.so.8")
    plugin = compile_library(site / "tensorrt" / "libnvinfer_plugin.so.8", cudnn)
    compile_library(site / "tensorrt" / "tensorrt.so", plugin)
    (site / "tensorrt" / "__init__.py").write_text('from .tensorrt import *\n__version__ = "8.5.3.1"\n')
    ended = run_on(user, site)
    assert ended.code == 3
    assert "libcudnn.so.8: cannot open shared object" in ended.output


@needs_compiler
def test_real_bindings_beside_a_library_that_does_not_load_report_what_is_missing(user, tmp_path):
    site = tmp_path / "site"
    uv = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run([*uv, "--target", site, "tensorrt-cu12-bindings==10.16.1.11"], check=True)
    libraries = site / "tensorrt_libs"
    # The first in order needs the second, which does load: that is not the cause.
    compile_library(libraries / "liba.so", compile_library(libraries / "libb.so"))
    compile_library(libraries / "libnvinfer.so.10", compile_library(tmp_path / "elsewhere" / "libcudnn.so.8"))
    (libraries / "__init__.py").touch()
    assert "its libraries do not load: libcudnn.so.8: cannot open shared object" in run_on(user, site).output
