"""The examples' networks in a PyTorch loop that is tuned for speed: the trainer's strongest peer.

`prepare FOLDER` turns the training images in FOLDER into tensors.pt, on which `mlp` and `cnn` then train.
Like the trainer, they validate and save a checkpoint after each epoch, and use no TF32.
With --graph, a whole step on the GPU is one CUDA graph.
"""

import argparse
import gzip
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn


def prepare(folder: Path) -> None:
    def values(name: str, header: int) -> torch.Tensor:
        data = bytearray(gzip.decompress((folder / name).read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header)

    images = values("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 255
    torch.save((images, values("train-labels-idx1-ubyte.gz", 8).long()), "tensors.pt")


def block(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU(inplace=True)]


def as_graph(step: Callable[[torch.Tensor], None]) -> Callable[[torch.Tensor], None]:
    """The first batch warms up and is captured. Later ones of its size are replayed."""
    torch.cuda.set_stream(torch.cuda.Stream())
    graph = torch.cuda.CUDAGraph()
    captured: list[torch.Tensor] = []

    def replay(rows: torch.Tensor) -> None:
        if captured and len(rows) == len(captured[0]):
            captured[0].copy_(rows)
            graph.replay()
            return
        step(rows)
        if not captured:
            captured.append(rows.clone())
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                step(captured[0])

    torch.cuda.synchronize()
    return replay


def train(is_cnn: bool, epochs: int, batch_size: int, device: str, graph: bool) -> None:
    torch.set_num_threads(2 if is_cnn else 1)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    images, labels = (tensor.to(device) for tensor in torch.load("tensors.pt", mmap=True))
    kept = len(images) * (9 if is_cnn else 8) // 10
    optimizer: torch.optim.Optimizer
    if is_cnn:
        head = [nn.Flatten(), nn.Dropout(0.25), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.25)]
        model = nn.Sequential(*block(1, 32), *block(32, 64), *head, nn.Linear(128, 10))
        model.to(device, memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.002, fused=True, capturable=graph)
    else:
        model = nn.Sequential(nn.Flatten(), nn.Linear(784, 20), nn.ReLU(), nn.Linear(20, 10)).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused=True)

    def step(rows: torch.Tensor) -> None:
        batch = images.index_select(0, rows)
        if is_cnn:
            batch = torch.where(torch.rand(len(rows), 1, 1, 1, device=device) < 0.5, batch.flip(3), batch)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), labels.index_select(0, rows)).backward()
        optimizer.step()

    run_step = as_graph(step) if graph else step
    for _ in range(epochs):
        model.train()
        for rows in torch.randperm(kept, device=device).split(batch_size):
            run_step(rows)
        model.eval()
        with torch.inference_mode():
            logits = torch.cat(
                [model(batch) for batch in images[kept:].split(256 if device == "cpu" else 1024)]
            )
        torch.save((model.state_dict(), optimizer.state_dict()), "checkpoint.pt")
        print("accuracy", (logits.argmax(1) == labels[kept:]).float().mean().item(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["prepare", "mlp", "cnn"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, help="by default 5 for mlp and 1 for cnn")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--graph", action="store_true")
    options = parser.parse_args()
    if options.job == "prepare":
        prepare(options.folder)
    else:
        is_cnn = options.job == "cnn"
        epochs = options.epochs or (1 if is_cnn else 5)
        train(is_cnn, epochs, options.batch_size, options.device, options.graph)


if __name__ == "__main__":
    main()
