"""The Fashion-MNIST example as a PyTorch user would write it: the benchmark's peer.

Usage: fashion_peer.py FOLDER, where FOLDER holds the four .gz files. Prints the test accuracy.
"""

import argparse
import gzip
import shutil
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms

BATCH_SIZE = 64
EPOCHS = 5


def unpack(folder: Path, root: Path) -> None:
    """Lay the files out as torchvision does after downloading them."""
    raw = root / "FashionMNIST" / "raw"
    raw.mkdir(parents=True)
    for archive in folder.glob("*-ubyte.gz"):
        with gzip.open(archive) as source, (raw / archive.stem).open("wb") as target:
            shutil.copyfileobj(source, target)


def evaluate(model: nn.Module, batches: DataLoader[tuple[torch.Tensor, torch.Tensor]]) -> tuple[float, float]:
    """Return the mean loss and the accuracy."""
    model.eval()
    loss, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for images, labels in batches:
            logits = model(images)
            loss += nn.functional.cross_entropy(logits, labels, reduction="sum").item()
            correct += int((logits.argmax(1) == labels).sum())
            count += len(labels)
    return loss / count, correct / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as root:
        unpack(folder, Path(root))
        full = datasets.FashionMNIST(root, train=True, transform=transforms.ToTensor())
        test = datasets.FashionMNIST(root, train=False, transform=transforms.ToTensor())
    train, validation = random_split(full, [0.8, 0.2])

    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 20), nn.ReLU(), nn.Linear(20, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for images, labels in DataLoader(train, BATCH_SIZE, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        loss, accuracy = evaluate(model, DataLoader(validation, BATCH_SIZE))
        print(f"epoch {epoch}  val_loss {loss:.4f}  val_accuracy {accuracy:.4f}")

    loss, accuracy = evaluate(model, DataLoader(test, BATCH_SIZE))
    print(f"loss {loss:.4f}  accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
