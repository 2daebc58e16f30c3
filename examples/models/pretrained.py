"""A pretrained ResNet-18 of timm's, of which only the last stage and a new head learn."""

from typing import Any

import timm
import torch
from torch import nn


class FineTuned(nn.Module):  # type: ignore[misc]
    def __init__(self, input_shape: tuple[int, ...], outputs: int, weights: str) -> None:
        super().__init__()
        self.resnet = timm.create_model(
            "resnet18", pretrained=True, pretrained_cfg_overlay={"file": weights}, num_classes=outputs
        )
        for name, parameter in self.resnet.named_parameters():
            parameter.requires_grad_(name.startswith(("layer4", "fc")))
        self.register_buffer("mean", torch.tensor(self.resnet.pretrained_cfg["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(self.resnet.pretrained_cfg["std"]).view(3, 1, 1))

    def forward(self, images: Any) -> Any:
        return self.resnet((images - self.mean) / self.deviation)
