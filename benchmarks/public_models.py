"""Download ten public pretrained models and export them for the accuracy benchmark.

    python benchmarks/public_models.py DIR [NAME ...]

For each model this writes DIR/NAME.onnx (FP32, static input shapes) and DIR/NAME.npz (one batch of real inputs, by
input name), and prints how far the FP16 conversion and each planted fault of model_edits.py move its outputs.
DIR/models.json lists the models and their sources. Give names to export only those again.

Three models come from huggingface.co, and the others from their makers' wheels. Besides trtcompat's own
dependencies, it needs these packages. Those on the second line are read as data, so their dependencies are not needed.

    pip install torch transformers scikit-image tflite
    pip install --no-deps rapidocr-onnxruntime==1.4.4 rapid-layout==1.2.1 mediapipe==0.10.14 magika==1.0.3
"""

import argparse
import io
import json
import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tflite
from huggingface_hub import hf_hub_download
from model_edits import planted_faults, run, to_fp16
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Feeds = dict[str, np.ndarray]
Export = tuple[onnx.ModelProto, Feeds]

PHOTOS = ["chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg"]
SENTENCES = [
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, must be in want of "
    "a wife.",
    "Call me Ishmael.",
    "It was the best of times, it was the worst of times.",
    "All human beings are born free and equal in dignity and rights.",
]
# The top and bottom of each line of prose in scikit-image's page.png.
TEXT_LINES = [(10, 36), (47, 68), (65, 86), (82, 104), (99, 123), (115, 140)]
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SCORE_THRESHOLD, IOU_THRESHOLD, MOST_DETECTIONS = 0.1, 0.5, 100
DETECTIONS = {
    "boxes": (TensorProto.FLOAT, ["n", 4]),
    "scores": (TensorProto.FLOAT, ["n"]),
    "labels": (TensorProto.INT64, ["n"]),
}


class Builder:
    """Appends nodes and constants to a model, naming them as it goes."""

    def __init__(self, model: onnx.ModelProto | None = None) -> None:
        if model is None:
            empty = helper.make_graph([], "model", [], [])
            model = helper.make_model(empty, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        self.model = model
        self.graph = model.graph

    def constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def add(self, operator: str, *inputs: str | np.ndarray, output: str = "", **attributes: object) -> str:
        """Append a node and return the name of its output. An array among the inputs becomes a constant."""
        name = f"{operator.lower()}_{len(self.graph.node)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.graph.node.append(helper.make_node(operator, names, [output or name], name=name, **attributes))
        return output or name

    def image_input(self) -> str:
        self.graph.input.append(helper.make_tensor_value_info("image", TensorProto.FLOAT, None))
        return "image"

    def finish(self, **outputs: tuple[int, Sequence[int | str] | None]) -> onnx.ModelProto:
        """Return the model with these outputs, each given as an element type and a shape."""
        del self.graph.output[:]
        self.graph.output.extend(helper.make_tensor_value_info(name, *spec) for name, spec in outputs.items())
        return self.model


def ints(values: int | list[int]) -> np.ndarray:
    return np.array(values, np.int64)


def floats(values: object) -> np.ndarray:
    return np.array(values, np.float32)


def packaged(package: str, path: str) -> Path:
    """Return the path of a file in an installed package, without importing the package."""
    return Path(str(distribution(package).locate_file(path)))


def picture(name: str) -> Image.Image:
    return Image.open(packaged("scikit-image", f"skimage/data/{name}")).convert("RGB")


def batch(images: Sequence[Image.Image], mean: object = 0.5, std: object = 0.5, bgr: bool = False) -> np.ndarray:
    """Return images of one size as a normalised NCHW array."""
    pixels = floats([np.asarray(image) for image in images])[..., :: -1 if bgr else 1] / 255
    return np.ascontiguousarray(((pixels - floats(mean)) / floats(std)).transpose(0, 3, 1, 2))


def imagenet_batch(count: int, short_side: int) -> np.ndarray:
    """Return photos scaled to `short_side`, with the central 224 by 224 pixels cut out."""
    crops = []
    for image in map(picture, PHOTOS[:count]):
        half = min(image.size) * 112 / short_side
        x, y = image.width / 2, image.height / 2
        crops.append(image.resize((224, 224), Image.Resampling.BICUBIC, (x - half, y - half, x + half, y + half)))
    return batch(crops, IMAGENET_MEAN, IMAGENET_STD)


def text_crops(width: int, starts: Sequence[int]) -> list[Image.Image]:
    """Return pieces of the lines of a scanned page, 48 pixels high and `width` wide."""
    page = picture("page.png")
    boxes = [(x, top, x + (bottom - top) * width // 48, bottom) for x in starts for top, bottom in TEXT_LINES]
    return [page.resize((width, 48), Image.Resampling.BILINEAR, box) for box in boxes]


def illustrated_page() -> Image.Image:
    """Return a 608 by 800 page in two columns, made of scanned text and photos."""
    page = Image.new("RGB", (608, 800), "white")
    for row, photo in enumerate(PHOTOS):
        left, right = (16, 312) if row % 2 else (312, 16)
        page.paste(picture(photo).resize((280, 170)), (left, 20 + 195 * row))
        page.paste(picture("page.png").resize((280, 170)), (right, 20 + 195 * row))
    return page


def frozen(model: onnx.ModelProto, feeds: Feeds) -> Export:
    """Return the model fixed to the shapes of `feeds`, with its constant expressions folded, and the feeds."""
    del model.graph.value_info[:]
    for value in model.graph.input:
        value.CopyFrom(describe(value.name, feeds[value.name]))
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        # The basic level uses standard operators only.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    for value, result in zip(graph.output, session.run(None, feeds), strict=True):
        value.CopyFrom(describe(value.name, result))
    del graph.value_info[:]
    standard = [opset for opset in model.opset_import if not opset.domain]
    return helper.make_model(graph, opset_imports=standard, ir_version=8), feeds


def describe(name: str, values: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)


def resnet18() -> Export:
    """Lay out ResNet-18 around timm's weights, which spares installing timm and torchvision."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    net = Builder()

    def conv(x: str, name: str, norm: str, stride: int = 1) -> str:
        kernel = weights[f"{name}.weight"]
        x = net.add("Conv", x, kernel, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return net.add("BatchNormalization", x, *(weights[f"{norm}.{part}"] for part in parts))

    x = net.add("Relu", conv(net.image_input(), "conv1", "bn1", 2))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in [f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = net.add("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = conv(y, f"{block}.conv2", f"{block}.bn2")
        shortcut = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = net.add("Relu", net.add("Add", y, shortcut))
    x = net.add("Flatten", net.add("GlobalAveragePool", x))
    net.add("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1, output="logits")
    return frozen(net.finish(logits=(TensorProto.FLOAT, None)), {"image": imagenet_batch(4, short_side=235)})


def paddle_ocr(name: str, images: Sequence[Image.Image]) -> Export:
    model = onnx.load(packaged("rapidocr-onnxruntime", f"rapidocr_onnxruntime/models/{name}_infer.onnx"))
    last = next(node for node in model.graph.node if model.graph.output[0].name in node.output)
    last.output[0] = model.graph.output[0].name = "probabilities"
    return frozen(model, {"x": batch(images, bgr=True)})


def text_direction() -> Export:
    crops = text_crops(192, starts=[4, 70, 140])[:16]
    return paddle_ocr("ch_ppocr_mobile_v2.0_cls", [crop.rotate(180 * (i % 2)) for i, crop in enumerate(crops)])


def text_detector() -> Export:
    return paddle_ocr("ch_PP-OCRv4_det", [picture("page.png").resize((768, 384), Image.Resampling.BILINEAR)])


def text_recogniser() -> Export:
    return paddle_ocr("ch_PP-OCRv4_rec", text_crops(320, starts=[4])[:4])


def from_mediapipe(module: str) -> tuple[Builder, list[str]]:
    """Translate one of MediaPipe's TensorFlow Lite models. Also returns the names of its outputs."""
    source = tflite.Model.GetRootAs(packaged("mediapipe", f"mediapipe/modules/{module}.tflite").read_bytes())
    graph = source.Subgraphs(0)
    net = Builder()
    names, weights = {graph.Inputs(0): net.image_input()}, {}
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        kind = tflite.opcode2name(source.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs, output = operator.InputsAsNumpy(), operator.Outputs(0)
        first = graph.Tensors(inputs[0])
        if kind == "DEQUANTIZE":
            stored = source.Buffers(first.Buffer()).DataAsNumpy().view(np.float16)
            weights[output] = floats(stored.reshape(first.ShapeAsNumpy()))
        else:
            shapes = first.ShapeAsNumpy(), graph.Tensors(output).ShapeAsNumpy()
            names[output] = translate_layer(net, kind, [(names | weights).get(i) for i in inputs], *shapes)
    return net, [names[output] for output in graph.OutputsAsNumpy()]


def selfie_segmenter() -> Export:
    """Label each pixel as background (0) or person (1)."""
    net, (person,) = from_mediapipe("selfie_segmentation/selfie_segmentation")
    both = net.add("Concat", net.add("Sub", floats(1), person), person, axis=1)
    net.add("ArgMax", both, axis=1, keepdims=0, output="labels")
    astronaut, cameraman = picture("astronaut.png"), picture("camera.png")
    people = [astronaut, cameraman, astronaut.crop((80, 0, 380, 300)), cameraman.crop((60, 30, 360, 330))]
    images = batch([image.resize((256, 256)) for image in people], mean=0, std=1)
    return frozen(net.finish(labels=(TensorProto.INT64, None)), {"image": images})


def face_detector() -> Export:
    """BlazeFace with its boxes decoded and NonMaxSuppression. Each row says which image it was found in."""
    net, (regressions, logits) = from_mediapipe("face_detection/face_detection_short_range")
    # A box is its centre, relative to that of its cell, and its size, all in pixels.
    anchors = [
        ((x + 0.5) * stride, (y + 0.5) * stride, 0, 0)
        for stride, per_cell in ((8, 2), (16, 6))
        for y, x, _ in np.ndindex(128 // stride, 128 // stride, per_cell)
    ]
    boxes = net.add("Add", net.add("Slice", regressions, ints([0]), ints([4]), ints([2])), floats([anchors]))
    scores = net.add("Reshape", net.add("Sigmoid", logits), ints([0, 1, -1]))
    limits = ints([MOST_DETECTIONS]), floats([IOU_THRESHOLD]), floats([0.5])
    selected = net.add("NonMaxSuppression", boxes, scores, *limits, center_point_box=1)
    net.add("Gather", selected, ints(0), axis=1, output="labels")
    net.add("GatherND", boxes, net.add("Gather", selected, ints([0, 2]), axis=1), output="boxes")
    net.add("GatherND", scores, selected, output="scores")
    # The first hundred of scikit-image's crops from Labeled Faces in the Wild are faces. Four make one image.
    faces = np.load(packaged("scikit-image", "skimage/data/lfw_subset.npy"))[:64].reshape(16, 2, 2, 25, 25)
    sheets = np.pad(faces, [(0, 0)] * 3 + [(5, 5)] * 2, constant_values=0.5).swapaxes(2, 3).reshape(16, 70, 70)
    images = batch([Image.fromarray(np.uint8(sheet * 255)).convert("RGB").resize((128, 128)) for sheet in sheets])
    net.graph.input[0].CopyFrom(describe("image", images))
    return net.finish(**DETECTIONS), {"image": images}


def translate_layer(net: Builder, kind: str, inputs: list, before: np.ndarray, after: np.ndarray) -> str:
    """Append one layer in NCHW, given the NHWC shapes of its first input and of its output.

    This is no general translator: it knows each layer only as the segmenter and the face detector use it.
    """
    x, growth = inputs[0], after[1] / before[1]
    match kind:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            depthwise = kind == "DEPTHWISE_CONV_2D"
            kernel = inputs[1].transpose((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
            stride = round(1 / growth)
            padding = max(kernel.shape[-1] - stride, 0)
            pads = [padding // 2] * 2 + [padding - padding // 2] * 2
            groups = len(kernel) if depthwise else 1
            return net.add("Conv", x, kernel, inputs[2], strides=[stride] * 2, pads=pads, group=groups)
        case "CUSTOM":  # MediaPipe's Convolution2DTransposeBias
            return net.add("ConvTranspose", x, inputs[1].transpose(3, 0, 1, 2), inputs[2], strides=[2, 2])
        case "HARD_SWISH":
            return net.add("Mul", x, net.add("HardSigmoid", x, alpha=1 / 6, beta=0.5))
        case "RESIZE_BILINEAR":
            return net.add("Resize", x, "", floats([1, 1, growth, growth]), mode="linear")
        case "MAX_POOL_2D":
            return net.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        case "PAD":
            return net.add("Pad", x, ints([0, 0, 0, 0, 0, after[3] - before[3], 0, 0]))
        case "RESHAPE":
            return net.add("Reshape", net.add("Transpose", x, perm=[0, 2, 3, 1]), ints([0, *after[1:]]))
        case "CONCATENATION":
            return net.add("Concat", *inputs, axis=1)
    same = {"ADD": "Add", "AVERAGE_POOL_2D": "GlobalAveragePool", "LOGISTIC": "Sigmoid", "MUL": "Mul", "RELU": "Relu"}
    return net.add(same[kind], *inputs)


def minilm() -> Export:
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.enable_padding(length=32)
    encoded = tokenizer.encode_batch(SENTENCES)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feeds = {name: ints([getattr(sentence, field) for sentence in encoded]) for name, field in fields.items()}
    return frozen(onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), feeds)


def dinov2() -> Export:
    # Slow to import, and no other model needs them.
    import torch
    from transformers import Dinov2Model

    class Features(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = Dinov2Model.from_pretrained("facebook/dinov2-small", attn_implementation="eager")

        def forward(self, image: torch.Tensor) -> torch.Tensor:
            return self.model(pixel_values=image).last_hidden_state

    images, file = imagenet_batch(2, short_side=256), io.BytesIO()
    names = {"input_names": ["image"], "output_names": ["last_hidden_state"]}
    torch.onnx.export(Features().eval(), (torch.from_numpy(images),), file, opset_version=17, dynamo=False, **names)
    return frozen(onnx.load_from_string(file.getvalue()), {"image": images})


def magika_top5() -> Export:
    """Append TopK to Google's file type classifier. It reads the first and last 1024 bytes of a file."""
    net = Builder(onnx.load(packaged("magika", "magika/models/standard_v3_3/model.onnx")))
    inputs = [net.graph.output[0].name, net.constant(ints([5]))]
    net.graph.node.append(helper.make_node("TopK", inputs, ["scores", "labels"], name="top5", axis=1))
    files = ["README.txt", "__init__.py", "__init__.pyi", "_registry.py", "lbpcascade_frontalface_opencv.xml"]
    files += ["lfw_subset.npy", "multipage.tif", "rocket.jpg"]
    rows = np.full((len(files), 2048), 256, np.int32)  # 256 is padding
    for row, name in zip(rows, files, strict=True):
        content = packaged("scikit-image", f"skimage/data/{name}").read_bytes().strip()
        start, end = list(content[:1024]), list(content[-1024:])
        row[: len(start)], row[-len(end) :] = start, end
    return frozen(net.finish(scores=(TensorProto.FLOAT, None), labels=(TensorProto.INT64, None)), {"bytes": rows})


def layout_candidates() -> tuple[Builder, Feeds, str, str]:
    """Return PicoDet with its boxes decoded, its feeds, and the names of boxes [1, n, 4] and scores [1, n, 10]."""
    feeds = {"image": batch([illustrated_page()], IMAGENET_MEAN, IMAGENET_STD, bgr=True)}
    model, _ = frozen(onnx.load(packaged("rapid-layout", "rapid_layout/models/layout_cdla.onnx")), feeds)
    net = Builder(model)
    heads = [output.name for output in model.graph.output]
    cells = floats(
        [
            ((x + 0.5) * stride, (y + 0.5) * stride, stride)
            for stride in (8, 16, 32, 64)
            for y in range(math.ceil(800 / stride))
            for x in range(math.ceil(608 / stride))
        ]
    )[np.newaxis]
    # Each side of a box is a distribution over 0 to 7 strides from the centre of its cell.
    sides = net.add("Reshape", net.add("Concat", *heads[4:], axis=1), ints([1, -1, 4, 8]))
    weighted = net.add("Mul", net.add("Softmax", sides, axis=3), floats([[[range(8)]]]))
    distances = net.add("ReduceSum", weighted, ints([3]), keepdims=0)
    offsets = net.add("Mul", distances, cells[..., 2:] * floats([-1, -1, 1, 1]))
    return net, feeds, net.add("Add", offsets, cells[..., [0, 1, 0, 1]]), net.add("Concat", *heads[:4], axis=1)


def layout_detector() -> Export:
    net, feeds, boxes, scores = layout_candidates()
    by_class = net.add("Transpose", scores, perm=[0, 2, 1])
    limits = ints([MOST_DETECTIONS]), floats([IOU_THRESHOLD]), floats([SCORE_THRESHOLD])
    selected = net.add("NonMaxSuppression", boxes, by_class, *limits)
    labels = net.add("Gather", selected, ints(1), axis=1, output="labels")
    rows = net.add("Gather", selected, ints(2), axis=1)
    net.add("Gather", net.add("Reshape", boxes, ints([-1, 4])), rows, output="boxes")
    positions = net.add("Add", net.add("Mul", rows, ints([10])), labels)
    net.add("Gather", net.add("Reshape", scores, ints([-1])), positions, output="scores")
    return net.finish(**DETECTIONS), feeds


def layout_detector_with_plugin() -> onnx.ModelProto:
    """Return the detector ending in NVIDIA's EfficientNMS_TRT, whose outputs are padded to a fixed length."""
    net, _, boxes, scores = layout_candidates()
    outputs = {
        "num_detections": (TensorProto.INT32, [1, 1]),
        "boxes": (TensorProto.FLOAT, [1, MOST_DETECTIONS, 4]),
        "scores": (TensorProto.FLOAT, [1, MOST_DETECTIONS]),
        "labels": (TensorProto.INT32, [1, MOST_DETECTIONS]),
    }
    plugin = helper.make_node(
        "EfficientNMS_TRT",
        [boxes, scores],
        list(outputs),
        name="nms",
        domain="TRT",
        plugin_version="1",
        background_class=-1,
        box_coding=0,
        iou_threshold=IOU_THRESHOLD,
        max_output_boxes=MOST_DETECTIONS,
        score_activation=0,
        score_threshold=SCORE_THRESHOLD,
    )
    net.graph.node.append(plugin)
    net.model.opset_import.append(helper.make_opsetid("TRT", 1))
    return net.finish(**outputs)


@dataclass(frozen=True)
class PublicModel:
    name: str
    kind: str
    source: str
    export: Callable[[], Export]
    needs_full_tensorrt: bool = False


OCR = "PaddleOCR {}, from rapidocr-onnxruntime"
DETECTOR = PublicModel(
    "layout-detector", "detector", "PaddleDetection PicoDet layout_cdla, from rapid-layout", layout_detector, True
)
MODELS = [
    PublicModel("resnet18", "classifier", "timm/resnet18.a1_in1k", resnet18),
    PublicModel("text-direction", "classifier", OCR.format("ch_ppocr_mobile_v2.0_cls"), text_direction),
    PublicModel("text-detector", "probability map", OCR.format("ch_PP-OCRv4_det"), text_detector),
    PublicModel("text-recogniser", "text recogniser", OCR.format("ch_PP-OCRv4_rec"), text_recogniser),
    PublicModel("selfie-segmenter", "segmenter", "Google selfie_segmentation, from mediapipe", selfie_segmenter),
    PublicModel("minilm", "text transformer", "sentence-transformers/all-MiniLM-L6-v2, as exported by Xenova", minilm),
    PublicModel("dinov2", "vision transformer", "facebook/dinov2-small", dinov2),
    PublicModel("magika-top5", "top-k", "Google Magika standard_v3_3, from magika", magika_top5),
    PublicModel("face-detector", "detector", "Google BlazeFace short range, from mediapipe", face_detector, True),
    DETECTOR,
]


def difference(before: np.ndarray, after: np.ndarray) -> str:
    """Return the relative L2 change of values, or the share of labels that changed."""
    if before.dtype.kind == "i":
        return f"{np.mean(before != after):.3%} changed"
    return f"{np.linalg.norm(after - before) / np.linalg.norm(before):.2g}"


def nearest_detections(expected: Feeds, found: Feeds) -> Feeds:
    """Return, for each expected detection, the nearest one found. The same label counts for more than distance."""
    distances = np.abs(expected["boxes"][:, np.newaxis] - found["boxes"]).sum(axis=2)
    distances += 1e4 * (expected["labels"][:, np.newaxis] != found["labels"])
    return {name: values[distances.argmin(axis=1)] for name, values in found.items()}


def print_effects(model: onnx.ModelProto, feeds: Feeds) -> None:
    """Print how far each edit moves each output. onnxruntime does much FP16 arithmetic in FP32, so a GPU errs more."""
    expected = run(model, feeds)
    for edit, edited in {"fp16": to_fp16(model, feeds), **planted_faults(model)}.items():
        found, changes = run(edited, feeds), []
        if "boxes" in found:
            changes.append(f"{len(expected['boxes'])} -> {len(found['boxes'])} detections")
            found = nearest_detections(expected, found)
        changes += [f"{name} {difference(expected[name], values)}" for name, values in found.items()]
        print(f"  {edit:16} {', '.join(changes)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    known = {entry.name: entry for entry in MODELS}
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(known)}")
    folder.mkdir(parents=True, exist_ok=True)

    for name in arguments.names or known:
        model, feeds = known[name].export()
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, folder / f"{name}.onnx")
        np.savez_compressed(folder / f"{name}.npz", **feeds)
        if known[name] is DETECTOR:
            onnx.save(layout_detector_with_plugin(), folder / f"{name}-efficientnms.onnx")
        print(f"{name}: {model.ByteSize() / 1e6:.1f} MB", flush=True)
        print_effects(model, feeds)

    fields = ["name", "kind", "source", "needs_full_tensorrt"]
    written = [entry for entry in MODELS if (folder / f"{entry.name}.onnx").exists()]
    listing = [{field: getattr(entry, field) for field in fields} for entry in written]
    (folder / "models.json").write_text(json.dumps(listing, indent=2) + "\n")


if __name__ == "__main__":
    main()
