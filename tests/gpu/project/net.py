"""Networks for python_network, with convolutions, batch norm and dropout."""

from typing import Any

import torch
from torch import nn


class Net(nn.Module):  # type: ignore[misc]
    """The kinds "masked" and "solving" wait for the GPU, so no CUDA graph can hold them."""

    def __init__(self, input_shape: tuple[int, ...], outputs: int, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.block = nn.Sequential(
            nn.Conv2d(input_shape[0], 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.attention = nn.TransformerEncoderLayer(169, 1, 32, batch_first=True)
        self.recurrence = nn.LSTM(169, 169, 2, batch_first=True, dropout=0.1)
        self.head = nn.Linear(169, outputs)

    def forward(self, images: Any) -> Any:
        values = self.block(images).flatten(2)
        values = (self.recurrence(values)[0] if self.kind == "recurrent" else self.attention(values)).mean(1)
        if self.kind == "masked":
            values = values + images[images > 0.5].mean()
        elif self.kind == "solving":
            values = values + torch.linalg.svdvals(images[:, 0, :2, :2])[:, :1]
        return self.head(values)
