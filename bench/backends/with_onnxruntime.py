"""ONNX Runtime, for inference, with fixed shapes and constant weights."""

from typing import Any, List

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from backends import CONV_BIAS, CONV_STDDEV, DENSE_STDDEV, Layer, Layers
from measuring import Batch, Step, truncated_normal
from workloads import Workload


class OnnxLayers(Layers):
    """Its layers add nodes, and take and give the names of tensors."""

    def __init__(self) -> None:
        super().__init__(training=False)
        self.nodes: List[Any] = []
        self.constants: List[Any] = []

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def op(self, kind: str, *arrays: Any, **attributes: Any) -> Layer:
        def apply(x: str) -> str:
            output = f"value{len(self.nodes)}"
            inputs = [x, *map(self.constant, arrays)]
            self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
            return output

        return apply

    def add(self, left: Layer, right: Layer) -> Layer:
        raise NotImplementedError

    def dense(self, inputs: int, units: int, stddev: float = DENSE_STDDEV) -> Layer:
        return self.op("Gemm", truncated_normal(stddev, inputs, units), np.zeros(units, np.float32))

    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True
    ) -> Layer:
        w = truncated_normal(CONV_STDDEV, outputs, inputs, size, size)
        b = [np.full(outputs, CONV_BIAS, np.float32)] if bias else []
        pads = [(size - 1) // 2] * 2 + [size // 2] * 2
        return self.op("Conv", w, *b, pads=pads, strides=[stride, stride])

    def image(self, height: int, width: int, channels: int) -> Layer:
        return self.op("Reshape", np.array([-1, channels, height, width], np.int64))

    def max_pool(self) -> Layer:
        return self.op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])

    def flatten(self) -> Layer:
        return self.op("Flatten")

    def relu(self) -> Layer:
        return self.op("Relu")


def make_step(workload: Workload, batch: Batch, mode: str) -> Step:
    if workload.optimizer is not None:
        raise NotImplementedError
    net = OnnxLayers()
    result = net.chain(workload.model(net), net.op("Softmax"))("x")
    graph = helper.make_graph(
        net.nodes,
        "workload",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, batch.examples.shape)],
        [helper.make_tensor_value_info(result, TensorProto.FLOAT, batch.labels.shape)],
        net.constants,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {"x": batch.examples}
    return lambda: session.run(None, feeds)
