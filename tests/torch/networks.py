"""Networks for python_network, and eager PyTorch's training of them. python_network_test.cpp copies it."""

import itertools
import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn


class Calls(nn.Module):  # type: ignore[misc]
    def __init__(self, call: Callable[..., Any], **parts: Any) -> None:
        super().__init__()
        self.call = call
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, batch: Any) -> Any:
        return self.call(self, batch)


def coloured(network: Any, call: Callable[[Any], Any] = lambda result: result) -> Calls:
    return Calls(lambda own, batch: call(own.network(batch.expand(-1, 3, -1, -1))), network=network)


def tokens(batch: Any) -> Any:
    return (batch[:, 0, :, 0] * 15).long()


def torchvision(name: str, **options: Any) -> Calls:
    from torchvision import models

    return coloured(getattr(models, name)(num_classes=3, **options))


def timm(name: str, **options: Any) -> Calls:
    import timm

    return coloured(timm.create_model(name, num_classes=3, **options))


def transformer(name: str, task: str = "SequenceClassification", **options: Any) -> Calls:
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = getattr(transformers, f"{name}Config")(
        num_labels=3, vocab_size=17, pad_token_id=16, **sizes, **options
    )
    network = getattr(transformers, f"{name}For{task}")(config)
    if task == "ImageClassification":
        return coloured(network, lambda result: result.logits)
    return Calls(lambda own, batch: own.network(tokens(batch)).logits, network=network)


def recurrent(layer: Any) -> Calls:
    return Calls(
        lambda own, batch: own.head(own.layer(batch[:, 0])[0][:, -1]), layer=layer, head=nn.Linear(16, 3)
    )


def tied_and_frozen() -> Calls:
    first, second, frozen = nn.Linear(32, 32), nn.Linear(32, 32), nn.Linear(32, 3).requires_grad_(False)
    second.weight = first.weight
    layers = nn.Sequential(first, nn.Tanh(), second, frozen)
    return Calls(lambda own, batch: own.layers(batch).mean((1, 2)), layers=layers, unused=nn.Linear(2, 2))


def controlled(own: Any, batch: Any) -> Any:
    with torch.no_grad():
        own.mean.lerp_(batch.mean(), 0.1)
    values = own.layer(batch - own.mean).view(batch.shape[0] * 2, -1)[:, :3].reshape(-1, 2, 3).sum(1)
    values = values.masked_fill(values > 100, float("-inf")) + torch.tensor([0.0, 1.0, 2.0])
    return torch.cond(batch.sum() > 0, lambda kept: kept * 2, lambda kept: kept + 1, (values,))


def written_through_a_view(own: Any, batch: Any) -> Any:
    images = own.layer(batch)
    images.view(images.shape[0], -1)[:, :500].mul_(3)
    return images.mean((2, 3))


def convolutional() -> Any:
    block = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
    return Calls(
        lambda own, batch: own.head(own.block(batch).view(-1, 900)),
        block=nn.Sequential(*block),
        head=nn.Linear(900, 3),
    )


NETWORKS: dict[str, Callable[[], Any]] = {
    "perceptron": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(1024, 16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, 3)
    ),
    "convolutional": convolutional,
    "lstm": lambda: recurrent(nn.LSTM(32, 8, 2, batch_first=True, bidirectional=True, dropout=0.2)),
    "gru": lambda: recurrent(nn.GRU(32, 16, batch_first=True)),
    "encoder": lambda: Calls(
        lambda own, batch: own.head(own.layers(own.words(tokens(batch))).mean(1)),
        words=nn.Embedding(16, 8, padding_idx=0),
        layers=nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2),
        head=nn.Linear(8, 3),
    ),
    "tied_and_frozen": tied_and_frozen,
    "controlled": lambda: Calls(controlled, layer=nn.Conv2d(1, 2, 3), mean=nn.Buffer(torch.zeros(()))),
    "written_through_a_view": lambda: Calls(written_through_a_view, layer=nn.Conv2d(1, 3, 3)),
    "resnet18": lambda: torchvision("resnet18"),
    "squeezenet": lambda: torchvision("squeezenet1_1"),
    "mobilenet": lambda: torchvision("mobilenet_v3_small"),
    "shufflenet": lambda: torchvision("shufflenet_v2_x0_5"),
    "timm_vit": lambda: timm("test_vit", img_size=32, patch_size=8, drop_path_rate=0.1),
    "timm_convnext": lambda: timm("test_convnext"),
    "timm_efficientnet": lambda: timm("test_efficientnet"),
    "timm_nfnet": lambda: timm("test_nfnet"),
    "bert": lambda: transformer("Bert"),
    "gpt2": lambda: transformer("GPT2"),
    "llama": lambda: transformer("Llama"),
    "vit": lambda: transformer("ViT", "ImageClassification", image_size=32, patch_size=8),
}


class Reversed(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_: Any, values: Any) -> Any:
        return values.clone()

    @staticmethod
    def backward(_: Any, gradient: Any) -> Any:
        return -gradient


def counts(own: Any, values: Any) -> Any:
    own.calls = getattr(own, "calls", 0) + 1
    return values * own.calls


# What becomes of a layer's outputs in networks that a graph cannot stand for.
FAULTS: dict[str, Callable[[Any, Any], Any]] = {
    "branches": lambda _, values: values if values.sum() > 0 else -values,
    "by_size": lambda _, values: values if values.shape[0] > 16 else -values,
    "draws": lambda _, values: values * random.random(),
    "counts": counts,
    "reverses": lambda _, values: Reversed.apply(values),
    "softmax": lambda _, values: values.softmax(1),
    "squeezes": lambda _, values: values.squeeze(),
    "pair": lambda _, values: (values, values),
}


def make(input_shape: tuple[int, ...], outputs: int, kind: str) -> Any:
    assert (input_shape, outputs) == ((1, 32, 32), 3)
    if kind in FAULTS:
        return Calls(
            lambda own, batch: FAULTS[kind](own, own.layer(batch.flatten(1))), layer=nn.Linear(1024, 3)
        )
    return NETWORKS[kind]()


def train(kind: str, plan: dict[str, Any], order: int = 1, **conversion: Any) -> tuple[Any, Any]:
    samples = load_file("mlbuild-out/data/data/train.safetensors")
    torch.manual_seed(plan["seed"])
    network = NETWORKS[kind]().train().to(**conversion)
    first = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    optimizer = torch.optim.SGD(network.parameters(), lr=plan["lr"], momentum=0.9, weight_decay=0.1)
    for epoch in plan["epochs"]:
        torch.manual_seed(epoch["seed"])
        optimizer.zero_grad()
        rows = epoch["rows"][::order]
        outputs = network((samples["inputs"][rows] / 255).to(conversion.get("dtype")))
        nn.functional.cross_entropy(outputs, samples["labels"][rows]).backward()
        optimizer.step()
    return network.eval(), first


def compare(kind: str, plan: dict[str, Any]) -> list[float]:
    """How far the trainer's weights are from PyTorch's, as a share of how far those moved; and the loss.

    Some networks amplify rounding: PyTorch's own weights then depend on the memory layout, and on the order
    within a batch. For those, the distance is from its weights in 64 bits, as a share of its own largest.
    """
    network, first = train(kind, plan, dtype=torch.float64 if plan["rounding"] else torch.float32)
    wanted, others = network.state_dict(), [first]
    if plan["rounding"]:
        ways = itertools.product((1, -1), (torch.contiguous_format, torch.channels_last))
        others = [train(kind, plan, order, memory_format=layout)[0].state_dict() for order, layout in ways]
    trained = load_file(f"mlbuild-out/train_{kind}/model/model.safetensors")
    parameters = [name for name, _ in network.named_parameters()]
    error = 0.0
    for names in parameters, wanted.keys() - set(parameters):
        apart, *scales = (
            sum(float((weights[name] - wanted[name]).double().square().sum()) for name in names)
            for weights in (trained, *others)
        )
        error = max(error, (apart / (max(scales) + 1e-12)) ** 0.5)
    network.float().load_state_dict(trained)
    test = load_file("mlbuild-out/data/data/test.safetensors")
    return [error, nn.functional.cross_entropy(network(test["inputs"] / 255), test["labels"]).item()]


if __name__ == "__main__":
    plan = json.loads(Path("plan.json").read_text())
    print(json.dumps({kind: compare(kind, plan) for kind in sys.argv[1:]}))
