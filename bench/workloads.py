"""The models that compare.py times, written once for every framework."""

from typing import Any, Callable, Dict, NamedTuple, Optional, Tuple

from backends import Layers

MNIST = (784,)


class Optimizer(NamedTuple):
    """`kind` is sgd, momentum (of 0.9), rmsprop or adam."""

    kind: str
    rate: float


class Workload(NamedTuple):
    """A training step, or without an optimizer the softmax of the model's result.

    Examples of the shape MNIST are its first training images, and others are normal noise.
    """

    model: Callable[[Layers], Any]
    batch: int
    optimizer: Optional[Optimizer] = None
    example: Tuple[int, ...] = MNIST
    # The loss is the squared distance from the input, instead of the cross-entropy of ten classes.
    reconstructs: bool = False


def softmax_regression(net: Layers) -> Any:
    return net.dense(784, 10)


def mlp(net: Layers) -> Any:
    return net.chain(net.dense(784, 256), net.relu(), net.dense(256, 10))


def two_convolutions(net: Layers, size: int, first: int, second: int) -> Any:
    return net.chain(
        net.image(28, 28, 1),
        *(net.conv(1, first, size), net.relu(), net.max_pool()),
        *(net.conv(first, second, size), net.relu(), net.max_pool()),
        net.flatten(),
    )


def small_cnn(net: Layers) -> Any:
    return net.chain(two_convolutions(net, 4, 4, 8), net.dense(7 * 7 * 8, 10))


def deep_cnn(net: Layers) -> Any:
    return net.chain(
        two_convolutions(net, 5, 32, 64),
        net.dense(7 * 7 * 64, 1024, stddev=0.1),
        net.relu(),
        net.dropout(keep=0.5),
        net.dense(1024, 10, stddev=0.1),
    )


def autoencoder(net: Layers) -> Any:
    widths = (784, 256, 128, 256, 784)
    steps = range(len(widths) - 1)
    return net.chain(
        *(net.chain(net.dense(widths[i], widths[i + 1]), net.sigmoid()) for i in steps)
    )


def lstm(net: Layers) -> Any:
    return net.chain(net.lstm(steps=28, inputs=28, units=128), net.dense(128, 10))


def resnet(net: Layers) -> Any:
    def normalized(inputs: int, outputs: int, stride: int = 1) -> Any:
        return net.chain(net.conv(inputs, outputs, 3, stride, bias=False), net.batch_norm(outputs))

    def block(inputs: int, outputs: int, stride: int) -> Any:
        shortcut = net.chain() if stride == 1 else net.conv(inputs, outputs, 1, stride)
        body = net.chain(
            normalized(inputs, outputs, stride), net.relu(), normalized(outputs, outputs)
        )
        return net.chain(net.add(shortcut, body), net.relu())

    return net.chain(
        *(net.image(32, 32, 3), normalized(3, 16), net.relu()),
        *(block(16, 16, 1), block(16, 32, 2), block(32, 64, 2)),
        *(net.image_mean(), net.dense(64, 10)),
    )


# The sum of two fed scalars measures a session's overhead, so only TensorFlow runs it.
SCALAR_ADD = "scalar_add"

WORKLOADS: Dict[str, Workload] = {
    "softmax_train": Workload(softmax_regression, 100, Optimizer("sgd", 0.01)),
    "mlp_train": Workload(mlp, 128, Optimizer("adam", 1e-3)),
    "small_cnn_train": Workload(small_cnn, 64, Optimizer("adam", 5e-3)),
    "deep_cnn_train": Workload(deep_cnn, 50, Optimizer("adam", 1e-4)),
    "mlp_infer_1": Workload(mlp, 1),
    "deep_cnn_infer_1": Workload(deep_cnn, 1),
    "deep_cnn_infer_10000": Workload(deep_cnn, 10000),
    "autoencoder_train": Workload(autoencoder, 256, Optimizer("rmsprop", 1e-3), reconstructs=True),
    "lstm_train": Workload(lstm, 128, Optimizer("adam", 1e-3)),
    "resnet_train": Workload(resnet, 64, Optimizer("momentum", 0.01), example=(32, 32, 3)),
}
