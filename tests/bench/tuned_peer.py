"""The examples' networks in a PyTorch loop that is tuned for speed: the trainer's strongest peer.

Usage: tuned_peer.py prepare FOLDER, which turns the training images in FOLDER into tensors.pt; then
tuned_peer.py mlp or cnn. Like the trainer, it validates and saves a checkpoint after each epoch.
"""

import gzip
import sys
from pathlib import Path

import torch
from torch import nn

BATCH_SIZE = 64


def prepare(folder: Path) -> None:
    def values(name: str, header: int) -> torch.Tensor:
        data = bytearray(gzip.decompress((folder / name).read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header)

    images = values("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 255
    torch.save((images, values("train-labels-idx1-ubyte.gz", 8).long()), "tensors.pt")


def block(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU(inplace=True)]


def train(is_cnn: bool) -> None:
    torch.set_num_threads(2 if is_cnn else 1)
    torch.manual_seed(0)
    images, labels = torch.load("tensors.pt", mmap=True)
    kept = len(images) * (9 if is_cnn else 8) // 10
    optimizer: torch.optim.Optimizer
    if is_cnn:
        head = [nn.Flatten(), nn.Dropout(0.25), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.25)]
        model = nn.Sequential(*block(1, 32), *block(32, 64), *head, nn.Linear(128, 10))
        model.to(memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.002, fused=True)
    else:
        model = nn.Sequential(nn.Flatten(), nn.Linear(784, 20), nn.ReLU(), nn.Linear(20, 10))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused=True)

    for _ in range(1 if is_cnn else 5):
        model.train()
        for rows in torch.randperm(kept).split(BATCH_SIZE):
            batch = images.index_select(0, rows)
            if is_cnn:
                batch = torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, batch.flip(3), batch)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), labels.index_select(0, rows)).backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            logits = torch.cat([model(batch) for batch in images[kept:].split(256)])
        torch.save((model.state_dict(), optimizer.state_dict()), "checkpoint.pt")
        print("accuracy", (logits.argmax(1) == labels[kept:]).float().mean().item())


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare(Path(sys.argv[2]))
    else:
        train(sys.argv[1] == "cnn")
