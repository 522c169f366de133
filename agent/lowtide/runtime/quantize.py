"""A float graph's large weights to eight bits.

ONNX Runtime's dynamic quantization gives all of a layer's activations one scale, which a text encoder's
few huge activations then swamp. `MatMulNBits` scales them block by block.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from lowtide.audio import Floats

_BLOCK = 64
_LARGE = 100_000  # values; heads and the like stay exact
_INT8_ARITHMETIC = 4


def quantize(model: onnx.ModelProto) -> None:
    graph = model.graph
    large = {t.name: t for t in graph.initializer if len(t.dims) == 2 and t.dims[0] * t.dims[1] >= _LARGE}
    nodes, added = [], {}
    for node in graph.node:
        replacement: list[onnx.NodeProto] = [node]
        tensors: dict[str, NDArray[Any]] = {}
        if node.op_type == "MatMul" and node.input[1] in large and large[node.input[1]].dims[0] % _BLOCK == 0:
            replacement, tensors = _matrix_product(node, numpy_helper.to_array(large[node.input[1]]))
        elif node.op_type == "Gather" and node.input[0] in large:
            replacement, tensors = _lookup(node, numpy_helper.to_array(large[node.input[0]]))
        nodes += replacement
        added |= tensors
    used = {name for node in nodes for name in node.input} | {output.name for output in graph.output}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    kept += [numpy_helper.from_array(values, name) for name, values in added.items()]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _matrix_product(
    node: onnx.NodeProto, weight: Floats
) -> tuple[list[onnx.NodeProto], dict[str, NDArray[Any]]]:
    inputs, outputs = weight.shape
    steps, scales = _rounded(weight.T.reshape(outputs, -1, _BLOCK))
    tensors = {
        f"{node.input[1]}.steps": steps.view(np.uint8) ^ 128,
        f"{node.input[1]}.scales": scales[..., 0],
    }
    product = helper.make_node(
        "MatMulNBits",
        [node.input[0], *tensors],
        node.output,
        domain="com.microsoft",
        K=inputs,
        N=outputs,
        bits=8,
        block_size=_BLOCK,
        accuracy_level=_INT8_ARITHMETIC,
    )
    return [product], tensors


def _lookup(node: onnx.NodeProto, table: Floats) -> tuple[list[onnx.NodeProto], dict[str, NDArray[Any]]]:
    (name, index), (out,) = node.input, node.output
    nodes = [
        helper.make_node("Gather", [f"{name}.steps", index], [f"{out}.steps"]),
        helper.make_node("Gather", [f"{name}.scales", index], [f"{out}.scales"]),
        helper.make_node("Cast", [f"{out}.steps"], [f"{out}.float"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [f"{out}.float", f"{out}.scales"], [out]),
    ]
    return nodes, dict(zip((f"{name}.steps", f"{name}.scales"), _rounded(table), strict=True))


def _rounded(values: Floats) -> tuple[NDArray[np.int8], Floats]:
    scales = np.maximum(np.abs(values).max(-1, keepdims=True), 1e-12) / 127
    return np.ascontiguousarray(np.rint(values / scales), np.int8), scales
