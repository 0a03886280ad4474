"""PyTorch, eager or compiled, with channels last and fused optimizers."""

from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from backends import CONV_BIAS, CONV_STDDEV, DENSE_STDDEV, Layer, Layers
from measuring import Batch, Step
from workloads import Workload

OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, fused=True),
    "momentum": partial(torch.optim.SGD, momentum=0.9, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9, foreach=True),
    "adam": partial(torch.optim.Adam, fused=True),
}


class ChannelsLast(nn.Module):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Any) -> Any:
        return x.view(-1, *self.shape).permute(0, 3, 1, 2)


class Sum(nn.Module):
    def __init__(self, left: Layer, right: Layer) -> None:
        super().__init__()
        self.left, self.right = left, right

    def forward(self, x: Any) -> Any:
        return self.left(x) + self.right(x)


class LastOutput(nn.Module):
    def __init__(self, steps: int, inputs: int, units: int) -> None:
        super().__init__()
        self.shape = (steps, inputs)
        self.cells = nn.LSTM(inputs, units, batch_first=True)

    def forward(self, x: Any) -> Any:
        outputs, _ = self.cells(x.view(-1, *self.shape))
        return outputs[:, -1]


def initialized(module: Any, stddev: float, bias: float) -> Layer:
    nn.init.trunc_normal_(module.weight, std=stddev, a=-2 * stddev, b=2 * stddev)
    if module.bias is not None:
        nn.init.constant_(module.bias, bias)
    return module


class TorchLayers(Layers):
    def chain(self, *layers: Layer) -> Layer:
        return nn.Sequential(*layers)

    def add(self, left: Layer, right: Layer) -> Layer:
        return Sum(left, right)

    def dense(self, inputs: int, units: int, stddev: float = DENSE_STDDEV) -> Layer:
        return initialized(nn.Linear(inputs, units), stddev, 0)

    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True
    ) -> Layer:
        padding = "same" if stride == 1 else size // 2
        module = nn.Conv2d(inputs, outputs, size, stride, padding, bias=bias)
        return initialized(module, CONV_STDDEV, CONV_BIAS)

    def image(self, height: int, width: int, channels: int) -> Layer:
        return ChannelsLast(height, width, channels)

    def max_pool(self) -> Layer:
        return nn.MaxPool2d(2)

    def flatten(self) -> Layer:
        return nn.Flatten()

    def relu(self) -> Layer:
        return nn.ReLU()

    def sigmoid(self) -> Layer:
        return nn.Sigmoid()

    def training_dropout(self, keep: float) -> Layer:
        return nn.Dropout(1 - keep)

    def batch_norm(self, channels: int) -> Layer:
        return nn.BatchNorm2d(channels, track_running_stats=False)

    def image_mean(self) -> Layer:
        return self.chain(nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def lstm(self, steps: int, inputs: int, units: int) -> Layer:
        return LastOutput(steps, inputs, units)


def make_step(workload: Workload, batch: Batch, mode: str) -> Step:
    torch.set_flush_denormal(True)  # As TensorFlow and Sluice do.
    torch.manual_seed(0)
    prepare = torch.compile if mode == "compile" else lambda function: function
    model = workload.model(TorchLayers(training=workload.optimizer is not None))
    model = model.to(memory_format=torch.channels_last)
    x, labels = map(torch.from_numpy, batch)
    if workload.optimizer is None:
        model.eval()
        return torch.inference_mode()(prepare(lambda: model(x).softmax(-1)))

    if workload.reconstructs:
        loss = prepare(lambda: functional.mse_loss(model(x), x))
    else:
        loss = prepare(lambda: functional.cross_entropy(model(x), labels))
    kind, rate = workload.optimizer
    optimizer = OPTIMIZERS[kind](model.parameters(), lr=rate)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step
