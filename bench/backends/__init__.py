"""The interface between the models and the frameworks, each of which has a module here."""

from abc import ABC, abstractmethod
from typing import Any, Callable

# A layer is whatever the framework can call on a batch.
Layer = Callable[[Any], Any]

CONV_STDDEV = 0.1
CONV_BIAS = 0.1
DENSE_STDDEV = 0.05


class Layers(ABC):
    """Makes layers. A framework that lacks one raises NotImplementedError, and is left out."""

    def __init__(self, training: bool) -> None:
        self.training = training

    def chain(self, *layers: Layer) -> Layer:
        def apply(x: Any) -> Any:
            for layer in layers:
                x = layer(x)
            return x

        return apply

    def add(self, left: Layer, right: Layer) -> Layer:
        """The sum of two layers' results on the same input."""
        return lambda x: left(x) + right(x)

    def dropout(self, keep: float) -> Layer:
        return self.training_dropout(keep) if self.training else self.chain()

    @abstractmethod
    def dense(self, inputs: int, units: int, stddev: float = DENSE_STDDEV) -> Layer:
        """A product and a bias."""

    @abstractmethod
    def conv(
        self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True
    ) -> Layer:
        """A square convolution, padded so that only the stride shrinks the image."""

    @abstractmethod
    def image(self, height: int, width: int, channels: int) -> Layer:
        """Arranges each example in the way that the framework's convolutions like best."""

    @abstractmethod
    def max_pool(self) -> Layer:
        """Over 2x2 pixels."""

    @abstractmethod
    def flatten(self) -> Layer: ...

    @abstractmethod
    def relu(self) -> Layer: ...

    def sigmoid(self) -> Layer:
        raise NotImplementedError

    def training_dropout(self, keep: float) -> Layer:
        raise NotImplementedError

    def batch_norm(self, channels: int) -> Layer:
        """By the batch's own statistics."""
        raise NotImplementedError

    def image_mean(self) -> Layer:
        """Each channel's mean over the pixels."""
        raise NotImplementedError

    def lstm(self, steps: int, inputs: int, units: int) -> Layer:
        """Reads an example as `steps` rows, and gives the last output."""
        raise NotImplementedError
