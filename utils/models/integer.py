"""Rewrite a model's linear layers as int8 1x1 convolutions.

On a CPU with AVX2 and no VNNI, OpenVINO multiplies compressed weights in f32, and an int8 MatMul is slower
still. A 1x1 convolution is the same sum, and it has a fast integer kernel. Both its inputs must be 8-bit, so
activations are quantised too, token by token, after two steps that leave the product as it was: a scaling that
balances each channel between input and weights (as in SmoothQuant), and a rotation that flattens outliers.
"""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray
from openvino import opset13 as op

from ..devices import core
from ..errors import DraftlabError
from ..progress import bar, say
from .checks import load_tokenizer
from .store import MANIFEST, context_length

Array = NDArray[Any]
f32 = np.float32
BLOCKS = (128, 64, 32, 16)
FLOOR = f32(127 / 60000)  # of a token's largest entry, so that its scale is finite even in f16
# Model-written. It only has to show which channels tend to be large, and is no part of the quality test.
CALIBRATION = """The committee met on 12 June and agreed, after some debate, to repaint the clock tower. \
"It's overdue," said
the mayor. Why do metals feel colder than wood? They conduct heat away from the skin faster.

def clamp(value, low=0.0, high=1.0):
    return max(low, min(high, value))

If 3x + 7 = 22, then x = 5, so the area is 2.5 * 10^3 m^2. Steps: (1) rinse the rice; (2) boil for 15 minutes.
SELECT name FROM users WHERE age > 30; <p class="note">Thanks!</p>
Wir fahren morgen ans Meer. Il pleut depuis hier soir. Gracias por tu ayuda. 谢谢你的帮助。"""


def rotation(size: int) -> Array:
    """The orthonormal Hadamard matrix. It is its own inverse, and spreads one large entry over `size` small ones."""
    matrix = np.ones((1, 1), f32)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / f32(np.sqrt(size))


def quantize_weight(weight: Array, block: int) -> tuple[Array, Array]:
    """Rotate each row in blocks, then round it. Returns int8 codes and each row's step.

    AVX2 adds the products of two neighbouring weights in 16 bits, which saturates above 255 * 128. So the
    step is set by the largest sum of two neighbours of one sign, not by the largest weight.
    """
    rotated = (weight.reshape(-1, block) @ rotation(block)).reshape(weight.shape)
    largest = np.maximum(np.abs(rotated[:, 0::2] + rotated[:, 1::2]).max(axis=1), np.abs(rotated).max(axis=1))
    step = np.maximum(largest, f32(1e-12)) / f32(127)
    return np.rint(rotated / step[:, None]).astype(np.int8), step


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)


def _is_constant(node: ov.Node) -> bool:
    """A weight, or the arithmetic that decompresses one."""
    if node.get_type_name() in ("Convert", "Subtract", "Multiply", "Reshape", "Transpose"):
        return all(_is_constant(value.get_node()) for value in node.input_values())
    return bool(node.get_type_name() == "Constant")


def _value(node: ov.Node) -> Array:
    kind, inputs = node.get_type_name(), [value.get_node() for value in node.input_values()]
    if kind == "Constant":
        if node.get_element_type() in (ov.Type.f16, ov.Type.f32, ov.Type.u8, ov.Type.i8):
            return np.asarray(node.data, f32)
        return np.asarray(node.get_data(dtype=f32, copy=True)).reshape(tuple(node.shape))
    first = _value(inputs[0])
    if kind == "Convert":
        return first
    if kind == "Reshape":
        return first.reshape(tuple(node.shape))
    if kind == "Transpose":
        return first.transpose(_value(inputs[1]).astype(int))
    return first - _value(inputs[1]) if kind == "Subtract" else first * _value(inputs[1])


def _weight(layer: ov.Node) -> Array:
    """(outputs, inputs)"""
    weight = _value(layer.input_value(1).get_node())
    return weight if layer.get_attributes()["transpose_b"] else weight.T


def _obstacle(layer: ov.Node) -> str | None:
    x, weight = layer.input_value(0), layer.input_value(1)
    if len(weight.get_partial_shape()) != 2 or layer.get_attributes()["transpose_a"]:
        return "it is not a plain linear layer"
    if x.get_element_type() != ov.Type.f32 or x.get_partial_shape().rank.is_dynamic:
        return "its input is not f32 of a fixed rank"
    width = weight.shape[1 if layer.get_attributes()["transpose_b"] else 0]
    return f"its input width, {width}, is no multiple of {BLOCKS[-1]}" if width % BLOCKS[-1] else None


def _quantize_input(x: ov.Output, width: int, block: int) -> tuple[ov.Node, ov.Node]:
    """Rotate, then scale each token to u8 around 128. Returns (1, width, 1, tokens) levels and each token's scale."""
    rotated = op.matmul(op.reshape(x, _ints(-1, block), False), op.constant(rotation(block)), False, True)
    rotated = op.reshape(rotated, _ints(1, 1, -1, width), False)  # tokens are pixels: a batch would reread the weights
    largest = op.maximum(op.reduce_max(op.abs(rotated), _ints(-1), True), FLOOR)
    levels = op.transpose(op.add(op.multiply(rotated, op.divide(f32(127), largest)), f32(128)), _ints(0, 3, 1, 2))
    return op.fake_quantize(levels, f32(0), f32(255), f32(0), f32(255), 256), largest


def _balance(weights: list[Array], activity: Array) -> Array:
    """For each channel, what to divide the input and multiply the weights by, so that both round well."""
    energy = activity**2 + np.median(activity) ** 2 / 4 + 1e-12  # a channel that was quiet may not always be
    columns = [np.einsum("oi,oi->i", weight, weight) + 1e-12 for weight in weights]
    importance = np.sum([column / (column @ energy) for column in columns], axis=0)  # each layer counts alike
    scale = (energy / (importance + np.median(importance) / 100)) ** 0.25
    return np.asarray(scale / np.median(scale), f32)


def _activities(model: ov.Model, values: list[ov.Output], sample: Any) -> list[Array]:
    """The root mean square of each value's channels when `model` runs on `sample`."""
    results = [op.result(value) for value in values]
    model.add_results(results)
    outputs = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(sample).to_tuple()
    for result in results:
        model.remove_result(result)
    tokens = [output.reshape(-1, output.shape[-1]) for output in outputs[-len(values) :]]
    return [np.sqrt((x[1:] ** 2).mean(axis=0)) for x in tokens]  # a text's first token is huge, and unlike the rest


def _replace(layers: list[ov.Node], activity: Array | None) -> None:
    """Layers that read the same input (q, k and v; gate and up) become one convolution."""
    x = layers[0].input_value(0)
    weights = [_weight(layer) for layer in layers]
    width = weights[0].shape[1]
    block = next(size for size in BLOCKS if width % size == 0)
    slabs = [weight[row : row + 4096] for weight in weights for row in range(0, len(weight), 4096)]  # bounds memory
    scale = np.ones(width, f32) if activity is None else _balance(weights, activity)
    codes, step = map(np.concatenate, zip(*(quantize_weight(slab * scale, block) for slab in slabs), strict=True))
    step = step / f32(127)

    # The CPU plugin recognises FakeQuantize -> Convolution <- (int8 * scale) and runs it in integers.
    levels, largest = _quantize_input(op.multiply(x, 1 / scale).output(0), width, block)
    kernel = op.multiply(op.convert(op.constant(codes[..., None, None]), f32), op.constant(step.reshape(-1, 1, 1, 1)))
    offset = (-128 * codes.sum(axis=1, dtype=np.int64) * step).astype(f32)
    y = op.add(op.convolution(levels, kernel, [1, 1], [0, 0], [0, 0], [1, 1]), op.constant(offset.reshape(1, -1, 1, 1)))
    # The result is stored channels-last. As (tokens, channels, 1, 1) it is copied in rows; in any order that
    # moves the channels' axis, it is copied number by number, at a sixth of a four-token pass's time.
    y = op.reshape(op.transpose(y, _ints(3, 1, 0, 2)), _ints(-1, len(codes)), False)
    y = op.multiply(y, op.reshape(largest, _ints(-1, 1), False))
    leading = op.gather(op.shape_of(x), _ints(*range(len(x.get_partial_shape()) - 1)), np.int64(0))
    y = op.reshape(y, op.concat([leading, op.constant(_ints(len(codes)))], 0), False)
    if len(layers) > 1:
        y = op.variadic_split(y, np.int64(-1), _ints(*map(len, weights)))
    for layer, part in zip(layers, y.outputs(), strict=True):
        names = layer.output(0).get_names()
        layer.output(0).replace(part)
        part.get_tensor().set_names(names)


def make_integer(model: ov.Model, sample: Any = None) -> dict[str, str]:
    """Rewrite `model` in place. Returns the layers that were left alone, each with the reason.

    `sample` is a typical input of several tokens. Without one, channels are not balanced.
    """
    groups: dict[tuple[str, int], list[ov.Node]] = defaultdict(list)
    left_alone = {}
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MatMul" and _is_constant(node.input_value(1).get_node()):
            if reason := _obstacle(node):
                left_alone[node.get_friendly_name()] = reason
            else:
                x = node.input_value(0)
                groups[x.get_node().get_name(), x.get_index()].append(node)
    if not groups:
        raise DraftlabError("This model has no linear layer that can be made integer. Use it as it is.")
    inputs = [layers[0].input_value(0) for layers in groups.values()]
    activities = [None] * len(groups) if sample is None else _activities(model, inputs, sample)
    work = zip(groups.values(), activities, strict=True)
    for layers, activity in bar("Making the integer model", len(groups), iterable=work, unit="layer"):
        _replace(layers, activity)
    model.validate_nodes_and_infer_types()
    return left_alone


def write_integer_model(source: Path, out: Path) -> dict[str, str]:
    model = core().read_model(source / "openvino_model.xml")
    ids = load_tokenizer(source).encode(CALIBRATION).input_ids.data[:, : context_length(source)]
    sample = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(ids.shape[1])[None],
        "beam_idx": np.zeros(1, np.int32),
    }
    names = {name for port in model.inputs for name in port.get_names()}
    if len(model.inputs) > len(names & set(sample)):
        raise DraftlabError(f"{source} is not a stateful language model. Export it with text-generation-with-past.")
    left_alone = make_integer(model, {name: value for name, value in sample.items() if name in names})
    for name, reason in left_alone.items():
        say(f"Left {name} as it was: {reason}.")
    for file in source.iterdir():
        if file.is_file() and file.stem != "openvino_model" and file.name != MANIFEST:
            shutil.copyfile(file, out / file.name)
    ov.save_model(model, out / "openvino_model.xml", compress_to_fp16=False)
    return left_alone
