"""Rewrite a stateful export so that its KV cache is an input, and any mask can be given.

OpenVINO's stateful attention walks the cache once for each token of a pass. Here attention is two matrix products,
which read the cache once however many tokens there are. A small model pays mostly for the number of its layers, so
its 8-bit linear layers that read one input, such as q, k and v, can be merged too.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import openvino as ov
from openvino import opset13 as op

from ...errors import DraftlabError
from .attention import OrderedAttention, QuickAttention, as_type, ints

# Those whose attention is one causal mask, and which the tests check against Transformers.
ARCHITECTURES = ("llama", "gpt2", "gpt_neox", "phi3", "mistral", "qwen2", "qwen3")
_ATTENTION = "ScaledDotProductAttention"


class CannotOpen(DraftlabError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"This model's cache cannot be opened, because {reason}. Use a StatefulModel.")
        self.reason = reason


class Opened(NamedTuple):
    """Inputs: ids, positions, rows, attention's masks, then each layer's keys and values.

    Outputs: logits for `rows`, the pass's keys and values as (2 * layers, groups, tokens, width), then any taps.
    """

    model: ov.Model
    layers: int
    groups: int  # key heads
    share: int  # query heads for each key head
    width: int  # of one head
    hidden: int  # the width of a layer's output


def sliding_window(config: dict[str, Any]) -> int | None:
    """How far back every layer sees, or None for no limit."""
    if config.get("model_type") not in ARCHITECTURES:
        raise CannotOpen(f"the open cache has not been checked on the architecture {config.get('model_type')!r}")
    window = config.get("sliding_window") if config.get("use_sliding_window", True) else None
    if window and "use_sliding_window" in config:
        raise CannotOpen("only some of its layers have a sliding window")
    return int(window) if window else None


def _appended(value: ov.Output) -> tuple[ov.Output, ov.PartialShape]:
    """A pass's own keys or values, and the shape of the state that they are joined to."""
    node = value.get_node()
    while node.get_type_name() != "Concat" and node.get_input_size():
        node = node.input_value(0).get_node()
    if node.get_input_size() != 2 or len(shape := node.input_value(0).get_partial_shape()) != 4:
        raise CannotOpen("its cache is laid out in an unknown way")
    return node.input_value(1), shape


def _is_residual(node: ov.Node, hidden: int) -> bool:
    shapes = [value.get_partial_shape() for value in node.input_values()]
    return node.get_type_name() == "Add" and all(len(s) == 3 and s.is_dynamic and s[2] == hidden for s in shapes)


def _fix_reshapes(model: ov.Model) -> None:
    """With a batch of one, most shapes have one unknown. Writing it as -1 spares each pass their arithmetic."""
    for node in model.get_ordered_ops():
        node.validate_and_infer_types()
        if node.get_type_name() == "Reshape" and node.input_value(1).get_node().get_type_name() != "Constant":
            shape = node.get_output_partial_shape(0)
            sizes = [size.get_length() if size.is_static else -1 for size in shape] if shape.rank.is_static else []
            if sizes.count(-1) == 1:
                node.input(1).replace_source_output(op.constant(ints(*sizes)).output(0))


def open_up(model: ov.Model, config: dict[str, Any], taps: Sequence[int], kind: ov.Type, *, ordered: bool) -> Opened:
    """`taps` are layers, counted from 0, whose outputs are wanted too. `kind` is the cache's type, and attention's."""
    heads, hidden = (
        config.get(a) or config[b] for a, b in (("num_attention_heads", "n_head"), ("hidden_size", "n_embd"))
    )
    attentions, outputs = [], {}
    for node in model.get_ordered_ops():
        if node.get_type_name() == _ATTENTION:
            attentions.append(node)
        elif _is_residual(node, hidden):
            outputs[len(attentions) - 1] = node.output(0)  # a layer's last sum is its output
    names = {name for port in model.inputs for name in port.get_names()}
    if not attentions or len(model.get_sinks()) != 2 * len(attentions) or "position_ids" not in names:
        raise CannotOpen("it was exported without fused attention, a cache or position_ids")
    if not set(range(len(attentions))) <= set(outputs):
        raise CannotOpen("its layers' outputs could not be found")
    if not all(isinstance(layer, int) and -len(attentions) <= layer < len(attentions) for layer in taps):
        raise DraftlabError(f"taps must be layers from 0 to {len(attentions) - 1}; got {taps!r}.")

    attention = OrderedAttention() if ordered else QuickAttention(kind)
    rows = op.parameter([-1], np.int32)
    fresh = []
    for node in attentions:
        (k, shape), (v, _) = _appended(node.input_value(1)), _appended(node.input_value(2))
        groups, width = shape[1].get_length(), shape[3].get_length()
        scale = node.input_value(4) if node.get_input_size() > 4 else np.float32(width**-0.5)
        q = op.reshape(op.multiply(node.input_value(0), scale), ints(1, groups, -1, width), False)
        q, k, v = (as_type(kind, value) for value in (q, k, v))
        mixed = attention.layer(q, k, v, groups, width)
        node.output(0).replace(op.reshape(as_type(ov.Type.f32, mixed), ints(1, heads, -1, width), False).output(0))
        fresh += [k, v]

    ids, positions = (model.input(name).get_node() for name in ("input_ids", "position_ids"))
    for parameter in (ids, positions):
        parameter.set_partial_shape(ov.PartialShape([1, -1]))
    results = [model.output("logits").get_node().input_value(0), op.concat(fresh, 0).output(0)]
    results += [op.concat([outputs[layer % len(attentions)] for layer in taps], 2).output(0)] if taps else []
    last = outputs[len(attentions) - 1]
    readers = [port for port in last.get_target_inputs() if not taps or port.get_node() != results[-1].get_node()]
    try:
        opened = ov.Model([op.result(value) for value in results], [ids, positions, rows, *attention.parameters])
    except RuntimeError as error:
        raise CannotOpen("it uses its cache or its mask outside attention") from error
    _fix_reshapes(opened)
    wanted = op.gather(last, rows, np.int64(1)).output(0)  # the output layer is large, so it sees only these
    for port in readers:
        port.replace_source_output(wanted)
    opened.validate_nodes_and_infer_types()
    return Opened(opened, len(attentions), groups, heads // groups, width, hidden)


def with_fixed_width(opened: Opened, width: int) -> ov.Model:
    """A copy of a model with quick attention, for passes of exactly `width` tokens.

    OpenVINO plans it once, so a small model runs a fifth faster.
    """
    model = opened.model.clone()
    for port in model.input("sizes").get_target_inputs():
        port.replace_source_output(op.constant(ints(-1, width)).output(0))
    model.reshape({0: ov.PartialShape([1, width]), 1: ov.PartialShape([1, width]), 2: ov.PartialShape([width])})
    return model


def _stacked(values: list[ov.Output], rows: list[int]) -> Any:
    """Several weights as one, with the arithmetic that decompresses them. None unless each row has its own scale."""
    nodes = [value.get_node() for value in values]
    kinds = {(node.get_type_name(), node.get_element_type().get_type_name()) for node in nodes}
    if len(kinds) > 1 or [tuple(value.shape)[:1] for value in values] != [(count,) for count in rows]:
        return None
    ((kind, element),) = kinds
    if kind == "Constant" and element in ("u8", "f16", "f32"):
        return op.constant(np.concatenate([node.data for node in nodes]))
    if kind not in ("Convert", "Subtract", "Multiply"):
        return None
    parts = [_stacked(list(same), rows) for same in zip(*(node.input_values() for node in nodes), strict=True)]
    if any(part is None for part in parts):
        return None
    if kind == "Convert":
        return op.convert(parts[0], nodes[0].get_element_type())
    return op.subtract(*parts) if kind == "Subtract" else op.multiply(*parts)


def merge_layers(model: ov.Model) -> None:
    groups: dict[tuple[str, int], list[ov.Node]] = defaultdict(list)
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MatMul" and node.get_attributes() == {"transpose_a": False, "transpose_b": True}:
            x, weight = node.input_values()
            source = weight.get_node()
            while source.get_input_size():
                source = source.input_value(0).get_node()
            if source.get_type_name() == "Constant" and source.get_element_type() == ov.Type.u8:
                groups[x.get_node().get_name(), x.get_index()].append(node)
    for layers in (layers for layers in groups.values() if len(layers) > 1):
        weights = [layer.input_value(1) for layer in layers]
        rows = [weight.shape[0] for weight in weights]
        if (weight := _stacked(weights, rows)) is not None:
            product = op.matmul(layers[0].input_value(0), weight, False, True)
            parts = op.variadic_split(product, np.int64(-1), np.array(rows, np.int64)).outputs()
            for layer, part in zip(layers, parts, strict=True):
                layer.output(0).replace(part)
