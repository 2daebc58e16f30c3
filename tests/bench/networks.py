"""Networks for python_network, and the same modules in a PyTorch loop that is tuned for speed.

Like the trainer, the loop validates on a fifth of the samples and saves a checkpoint after each epoch.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class Rows(nn.Module):  # type: ignore[misc]
    """A transformer whose tokens are an image's rows."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.places = nn.Linear(28, 32), nn.Parameter(torch.randn(28, 32) / 10)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2)
        self.head = nn.Linear(32, 10)

    def forward(self, images: Any) -> Any:
        return self.head(self.layers(self.embed(images[:, 0]) + self.places).mean(1))


def make(_shape: Any, _outputs: int, kind: str) -> Any:
    if kind == "perceptron":
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
    if kind == "transformer":
        return Rows()
    if kind == "resnet18":
        import torchvision

        network = torchvision.models.resnet18(num_classes=10)
        network.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
        return network
    blocks = [(nn.Conv2d(*sizes, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for sizes in ((1, 16), (16, 32))]
    return nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(1568, 10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind")
    for name in "samples", "epochs", "threads":
        parser.add_argument(name, type=int)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--graph", action="store_true", help="run each step as one CUDA graph")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    images, labels = (
        tensor[: options.samples].to(options.device) for tensor in torch.load("tensors.pt", mmap=True)
    )
    kept = len(images) * 4 // 5
    network = make(None, 10, options.kind).to(options.device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), fused=True, capturable=options.graph)
    forward = torch.compile(network) if options.compile else network

    def step(rows: Any) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(forward(images.index_select(0, rows)), labels[rows]).backward()
        optimizer.step()

    run_step: Callable[[Any], None] = step
    if options.graph:
        from tuned_peer import as_graph

        run_step = as_graph(step)
    compiling = 0.0
    for epoch in range(options.epochs):
        network.train()
        for index, rows in enumerate(torch.randperm(kept, device=options.device).split(64)):
            began = time.perf_counter()
            run_step(rows)
            compiling += time.perf_counter() - began if epoch == index == 0 else 0
        network.eval()
        with torch.inference_mode():
            logits = torch.cat(
                [network(batch) for batch in images[kept:].split(1024 if images.is_cuda else 256)]
            )
        torch.save((network.state_dict(), optimizer.state_dict()), "checkpoint.pt")
        print("accuracy", (logits.argmax(1) == labels[kept:]).float().mean().item(), flush=True)
    print("first step", compiling)


if __name__ == "__main__":
    main()
