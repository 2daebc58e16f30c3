"""The data, for both scripts."""

from typing import Any

from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def batches(folder: str, *, train: bool) -> Any:
    data = datasets.FashionMNIST(folder, train=train, transform=transforms.ToTensor())
    return DataLoader(data, batch_size=64, shuffle=train)
