import pytest

from trtcompat.environments.gpus import select_gpus
from trtcompat.environments.plans import installs
from trtcompat.errors import InputError
from trtcompat.matrix import load_matrix, resolve_release
from trtcompat.matrix.shapes import parse_shapes
from trtcompat.store.observations import Gpu
from trtcompat.store.settings import EnvironmentSpec


def load(tmp_path, text, name="trtcompat.toml"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_matrix(start=tmp_path)


def test_shipped_environments(tmp_path):
    matrix = load_matrix(start=tmp_path)
    assert matrix.default == ("trt10", "trt11")
    assert list(matrix.environments) == ["trt10", "trt11", "trt10-int32", "rtx-1.4", "rtx-1.5", "rtx-1.6", "rtx-1.7"]
    assert resolve_release("trt10-int32").short == "10.10"


@pytest.mark.parametrize(("number", "release"), [("10.10", "10.10.0.31"), ("10.1", "10.1.0"), ("10", "10.16.1.11")])
def test_a_release_written_as_a_number_keeps_its_spelling(tmp_path, number, release):
    matrix = load(tmp_path, f"[env.a]\ntensorrt = {number}\npython_version = 3.10\n")
    assert (matrix.environments["a"].tensorrt, matrix.environments["a"].python_version) == (release, "3.10")
    assert load(tmp_path, f"default = [{number}]").default == (number,)


def test_the_files_packages_go_to_each_installed_environment_that_lists_none(tmp_path):
    text = 'packages = "six"\n[env.own]\ntensorrt = 11\npackages = ["idna"]\n[env.system]\npython = "python3"\n'
    matrix = load(tmp_path, text)
    packages = [matrix.environment(name).packages for name in ("10.16", "rtx-1.6", "own", "system")]
    assert packages == [("six",), ("six",), ("idna",), ()]


def test_windows_files_and_pyproject_read_the_same(tmp_path):
    text = '[env.rtx-1.4]\ntensorrt = "rtx-1.4"\n'
    plain = load(tmp_path, text).environments
    assert list(plain) == ["rtx-1.4"]
    assert load(tmp_path, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()).environments == plain
    (tmp_path / "trtcompat.toml").unlink()
    assert load(tmp_path, text.replace("[env", "[tool.trtcompat.env"), "pyproject.toml").environments == plain


def test_every_problem_is_reported_with_its_file_and_key(user):
    user.write(
        "trtcompat.toml",
        """
        default = ["nwe"]
        test = []
        [env.old]
        tensort = "10.16"
        [env.new]
        tensorrt = "10.61"
        cuda = 14
        [model."*.onnx"]
        precision = "fp61"
        shapes = "x:1xtwo"
        tolerances = { y = { atoll = 1 } }
        [[waive]]
        rule = "removed"
        """,
    )
    ended = user("run")
    assert ended.code == 2
    for expected in (
        'trtcompat.toml: unknown key "test". Did you mean "tests"?',
        'trtcompat.toml: env.old: unknown key "tensort". Did you mean "tensorrt"?',
        'env.new.tensorrt: unknown release "10.61". Did you mean "10.',
        "env.new.cuda: ",
        'Did you mean "fp16"?',
        'model."*.onnx".shapes: cannot read',
        'tolerances.y: unknown key "atoll"',
        "waive[0]: a waiver needs",
        'default: "nwe" is neither an environment nor a release. Did you mean "new"?',
    ):
        assert expected in ended.output


@pytest.mark.parametrize(
    "text",
    [b"[env", b"\xff\xfe[\0", b"env = 3", b"[env.a]", b"[env]\na = 1", b'[env."a b"]\ntensorrt = 11',
     b"schema_version = 2",
     b'[env.a]\ntensorrt = "10.3"\ncuda = 13', b'[env.a]\ntensorrt = 11\npackages = ["--index-url=x"]', b"waive = [1]",
     b'[model.m]\natol = -1', b'[model.m]\natol = nan', b"[env.a]\ntensorrt = true", b"tool = 3"],
)  # fmt: skip
def test_bad_files_are_named(tmp_path, text):
    with pytest.raises(InputError, match=r"trtcompat\.toml: "):
        load(tmp_path, text)


def test_model_settings_stack_in_order(tmp_path):
    matrix = load(
        tmp_path,
        """
        [model."models/*"]
        shapes = "a:1x2"
        atol = 0.5
        [model."models/big[1].onnx"]
        shapes = { b = [3] }
        inputs = "data/x.npy"
        """,
    )
    settings = matrix.settings_for(tmp_path / "models/big[1].onnx", {"atol": 0.25})
    assert (settings.shapes, settings.atol) == ({"a": (1, 2), "b": (3,)}, 0.25)
    assert settings.inputs == (str(tmp_path / "data/x.npy"),)
    assert matrix.settings_for(tmp_path / "other.onnx", {}).shapes == {}


def test_trtexec_shapes():
    spelled = "x:1x3x224X224, input:0:4,'a,b':2x2,s:scalar,size:-1x8"
    assert parse_shapes(spelled) == {"x": (1, 3, 224, 224), "input:0": (4,), "a,b": (2, 2), "s": (), "size": (-1, 8)}
    for wrong in ("", "x", "x:", "1x3", "x:1,3", "x:[1,3]", "x:1.5"):
        with pytest.raises(InputError, match="NAME:1x3"):
            parse_shapes(wrong)


def gpu(cuda=13000, capability=(9, 0), **fields):
    return Gpu(**{"name": "NVIDIA H100", **fields}, cuda=cuda, compute_capability=capability)


@pytest.mark.parametrize(
    ("release", "where", "wheels"),
    [
        ("11.4", None, ["tensorrt-cu13-bindings"]),
        ("11.4", gpu(), ["tensorrt-cu13-bindings", "tensorrt-cu13-libs", "cuda-bindings"]),
        ("11.4", gpu(12080), ["tensorrt-cu12-bindings", "tensorrt-cu12-libs", "cuda-bindings"]),
        ("11.4", gpu(capability=(7, 0)), ["tensorrt-cu12-bindings", "tensorrt-cu12-libs", "cuda-bindings"]),
        ("10.10", gpu(), ["tensorrt-cu12-bindings", "tensorrt-cu12-libs", "cuda-bindings"]),
        ("11.4", gpu(11080), ["tensorrt-cu13-bindings"]),
        ("rtx-1.4", None, ["tensorrt-rtx-cu13-bindings", "tensorrt-rtx-cu13-libs"]),
        ("lean-11.4", gpu(), ["tensorrt-lean-cu13-bindings"]),
    ],
)
def test_libraries_come_only_where_they_can_be_used(release, where, wheels):
    choices = installs(EnvironmentSpec(tensorrt=release), where)
    assert [pin.partition("==")[0] for pin in choices[0].requirements if "==" in pin] == wheels
    assert not choices[-1].has_libraries


def test_gpu_selection():
    cards = (gpu(index=0), gpu(index=1), gpu(index=2, name="Tesla T4"))
    for choice, indexes in (("", [0, 2]), ("all", [0, 1, 2]), ("1,t4", [1, 2]), ("100", [0])):
        assert [card.index for card in select_gpus(cards, choice)] == indexes
    assert select_gpus(cards, "none") == select_gpus((), "") == [None]
    for available, choice in ((cards, "4"), (cards, "A100"), (cards, "0,"), ((), "0")):
        with pytest.raises(InputError, match="--gpus"):
            select_gpus(available, choice)
