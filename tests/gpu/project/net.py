"""A network with convolutions, batch norm, dropout and attention, for python_network."""

from typing import Any

from torch import nn


class Net(nn.Module):  # type: ignore[misc]
    def __init__(self, input_shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv2d(input_shape[0], 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.attention = nn.TransformerEncoderLayer(169, 1, 32, batch_first=True)
        self.head = nn.Linear(169, outputs)

    def forward(self, images: Any) -> Any:
        return self.head(self.attention(self.block(images).flatten(2)).mean(1))
