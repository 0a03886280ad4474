"""JAX, with the whole step in one `jit` that updates its state in place."""

from typing import Any, Callable, Dict, List, Tuple

import jax
import numpy as np
from jax import lax, nn
from jax import numpy as jnp

from backends import CONV_BIAS, CONV_STDDEV, DENSE_STDDEV, Layer, Layers
from measuring import Batch, Step, truncated_normal
from workloads import Optimizer, Workload

jax.config.update("jax_cpu_enable_async_dispatch", False)


class JaxLayers(Layers):
    def __init__(self, training: bool) -> None:
        super().__init__(training)
        self.initial: List[Any] = []
        # What the function that is being traced was given.
        self.parameters: List[Any] = []
        self.step_number: Any = None

    def parameter(self, value: Any) -> Callable[[], Any]:
        index = len(self.initial)
        self.initial.append(jnp.asarray(value, jnp.float32))
        return lambda: self.parameters[index]

    def dense(self, inputs: int, units: int, stddev: float = DENSE_STDDEV) -> Layer:
        w = self.parameter(truncated_normal(stddev, inputs, units))
        b = self.parameter(np.zeros(units))
        return lambda x: x @ w() + b()

    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True
    ) -> Layer:
        w = self.parameter(truncated_normal(CONV_STDDEV, size, size, inputs, outputs))
        b = self.parameter(np.full(outputs, CONV_BIAS)) if bias else None

        def apply(x: Any) -> Any:
            layout = ("NHWC", "HWIO", "NHWC")
            y = lax.conv_general_dilated(x, w(), (stride, stride), "SAME", dimension_numbers=layout)
            return y + b() if b else y

        return apply

    def image(self, height: int, width: int, channels: int) -> Layer:
        return lambda x: x.reshape(-1, height, width, channels)

    def max_pool(self) -> Layer:
        return lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")

    def flatten(self) -> Layer:
        return lambda x: x.reshape(len(x), -1)

    def relu(self) -> Layer:
        return nn.relu

    def sigmoid(self) -> Layer:
        return nn.sigmoid

    def training_dropout(self, keep: float) -> Layer:
        return lambda x: (
            x * jax.random.bernoulli(jax.random.key(self.step_number), keep, x.shape) * (1 / keep)
        )

    def batch_norm(self, channels: int) -> Layer:
        scale, offset = self.parameter(np.ones(channels)), self.parameter(np.zeros(channels))
        return lambda x: nn.standardize(x, (0, 1, 2), epsilon=1e-3) * scale() + offset()

    def image_mean(self) -> Layer:
        return lambda x: x.mean((1, 2))

    def lstm(self, steps: int, inputs: int, units: int) -> Layer:
        gates = self.dense(inputs + units, 4 * units)

        def advance(state: Any, row: Any) -> Any:
            output, cell = state
            admit, news, keep, show = jnp.split(gates(jnp.concatenate([row, output], 1)), 4, 1)
            cell = cell * nn.sigmoid(keep + 1) + nn.sigmoid(admit) * jnp.tanh(news)
            return (jnp.tanh(cell) * nn.sigmoid(show), cell), None

        def apply(x: Any) -> Any:
            zeros = jnp.zeros((len(x), units))
            rows = x.reshape(-1, steps, inputs).swapaxes(0, 1)
            (output, _), _ = lax.scan(advance, (zeros, zeros), rows)
            return output

        return apply


SLOTS: Dict[str, int] = {"sgd": 0, "momentum": 1, "rmsprop": 1, "adam": 2}


def descend(optimizer: Optimizer, t: Any, gradient: Any, w: Any, *slots: Any) -> Tuple[Any, ...]:
    """A parameter and its optimizer's slots after step number `t`."""
    kind, rate = optimizer
    if kind == "sgd":
        return (w - rate * gradient,)
    if kind == "momentum":
        velocity = 0.9 * slots[0] + gradient
        return w - rate * velocity, velocity
    if kind == "rmsprop":
        square = 0.9 * slots[0] + 0.1 * gradient**2
        return w - rate * gradient * lax.rsqrt(square + 1e-10), square
    mean, square = 0.9 * slots[0] + 0.1 * gradient, 0.999 * slots[1] + 0.001 * gradient**2
    corrected = rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    return w - corrected * mean / (jnp.sqrt(square) + 1e-8), mean, square


def make_step(workload: Workload, batch: Batch, mode: str) -> Step:
    net = JaxLayers(training=workload.optimizer is not None)
    model = workload.model(net)
    x, labels = map(jnp.asarray, batch)

    def forward(parameters: List[Any], x: Any, t: Any = None) -> Any:
        net.parameters, net.step_number = parameters, t
        return model(x)

    if workload.optimizer is None:
        predict = jax.jit(lambda parameters, x: nn.softmax(forward(parameters, x)))
        return lambda: predict(net.initial, x).block_until_ready()
    optimizer = workload.optimizer

    def loss(parameters: List[Any], x: Any, labels: Any, t: Any) -> Any:
        result = forward(parameters, x, t)
        if workload.reconstructs:
            return jnp.square(x - result).mean()
        return -(labels * nn.log_softmax(result)).sum(1).mean()

    def update(state: List[Any], t: Any, x: Any, labels: Any) -> Any:
        gradients = jax.grad(loss)([w for w, *_ in state], x, labels, t)
        return [descend(optimizer, t, gradients[i], *own) for i, own in enumerate(state)], t + 1

    compiled = jax.jit(update, donate_argnums=(0, 1))
    state = [(w, *(jnp.zeros_like(w) for _ in range(SLOTS[optimizer.kind]))) for w in net.initial]
    t = jnp.int32(1)

    def step() -> None:
        nonlocal state, t
        state, t = compiled(state, t, x, labels)
        t.block_until_ready()

    return step
