"""The convolutional networks, for inference. Each takes and gives NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import torch


class Layers:
    def __init__(self, weights: Mapping[str, Any]) -> None:
        self.weights = {name: torch.from_numpy(array) for name, array in weights.items()}

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def convolve(self, values: Any, convolution: str, norm: str, stride: int = 1) -> Any:
        """A convolution, and the batch norm after it."""
        kernel = self.weights[f"{convolution}.weight"]
        values = torch.nn.functional.conv2d(values, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return torch.nn.functional.batch_norm(values, *(self.weights[f"{norm}.{part}"] for part in parts))


class Blocks(Layers):
    """What a cnn has in front of its linear layers."""

    def __init__(self, weights: Mapping[str, Any], count: int) -> None:
        super().__init__(weights)
        self.count = count

    def __call__(self, batch: Any) -> Any:
        values = torch.from_numpy(batch)
        for number in range(1, self.count + 1):
            values = self.convolve(values, f"conv{number}", f"bn{number}")
            values = torch.nn.functional.max_pool2d(values, 2).relu()
        return values.numpy()


class ResNet(Layers):
    """The ResNet that the weights' names describe. Without `fc`, it gives features."""

    STAGES = 4

    def __init__(self, weights: Mapping[str, Any], preprocessing: Mapping[str, Any]) -> None:
        super().__init__(weights)
        self.mean = torch.tensor(preprocessing["mean"], dtype=torch.float32).view(1, 3, 1, 1)
        self.deviation = torch.tensor(preprocessing["std"], dtype=torch.float32).view(1, 3, 1, 1)

    def __call__(self, batch: Any) -> Any:
        # Broadcasting also turns a grey image into three channels.
        values = (torch.from_numpy(batch) - self.mean) / self.deviation
        values = torch.nn.functional.max_pool2d(self.convolve(values, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage in range(1, self.STAGES + 1):
            index = 0
            while self.has(f"layer{stage}.{index}.conv1"):
                values = self.block(values, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
                index += 1
        values = values.mean((2, 3))
        if self.has("fc"):
            values = torch.nn.functional.linear(values, self.weights["fc.weight"], self.weights["fc.bias"])
        return values.numpy()

    def block(self, inputs: Any, name: str, stride: int) -> Any:
        strides = (1, stride, 1) if self.has(f"{name}.conv3") else (stride, 1)
        values = inputs
        for number, step in enumerate(strides, 1):
            if number > 1:
                values = values.relu()
            values = self.convolve(values, f"{name}.conv{number}", f"{name}.bn{number}", step)
        if self.has(f"{name}.downsample.0"):
            inputs = self.convolve(inputs, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (values + inputs).relu()
