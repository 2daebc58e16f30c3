"""What Python's libraries make of the same files, for the tests to compare with.

Usage: peers.py COMMAND ARGUMENT..., where COMMAND is one of the functions in COMMANDS.
"""

import gzip
import sys
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from torch import nn

CANNOT_DOWNLOAD = 77


def perceptron(weights: dict[str, torch.Tensor]) -> nn.Module:
    hidden, inputs = weights["fc1.weight"].shape
    outputs = weights["fc2.weight"].shape[0]
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        flatten=nn.Flatten(),
        fc1=nn.Linear(inputs, hidden),
        relu=nn.ReLU(),
        fc2=nn.Linear(hidden, outputs),
    )
    model = nn.Sequential(layers)
    model.load_state_dict(weights)
    return model


def read_idx(path: Path, header_size: int) -> torch.Tensor:
    values = bytearray(gzip.decompress(path.read_bytes())[header_size:])
    return torch.frombuffer(values, dtype=torch.uint8)


def fashion_accuracy(weights: str, folder: str) -> None:
    """Print the test accuracy of a 784-N-10 network, given only its weights."""
    images = read_idx(Path(folder) / "t10k-images-idx3-ubyte.gz", 16).view(-1, 784)
    labels = read_idx(Path(folder) / "t10k-labels-idx1-ubyte.gz", 8)
    predicted = perceptron(load_file(weights))(images / 255).argmax(1)
    print(int((predicted == labels).sum()) / len(labels))


def fashion_overlap(folder: str, copies: str, out: str) -> None:
    """Write the images with `copies` test images put into the training part, and print the overlap."""
    parts = {name: Path(folder) / f"{name}-images-idx3-ubyte.gz" for name in ("train", "t10k")}
    train, test = (read_idx(path, 16).view(-1, 784).numpy() for path in parts.values())
    train[: int(copies)] = test[: int(copies)]
    Path(out).write_bytes(gzip.decompress(parts["train"].read_bytes())[:16] + train.tobytes())
    print(np.isin(test.view("V784").ravel(), train.view("V784").ravel()).sum())


def optimizer_steps(start: str, out: str) -> None:
    """Take five full-batch steps from `start` with each optimizer, and save the weights."""
    weights = load_file(start)
    inputs, labels = weights.pop("inputs"), weights.pop("labels")
    results: dict[str, torch.Tensor] = {}
    for name in ("sgd", "adam", "adamw"):
        model = perceptron(weights)
        optimizer: torch.optim.Optimizer
        if name == "sgd":
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=0.1)
        else:
            kind = torch.optim.Adam if name == "adam" else torch.optim.AdamW
            optimizer = kind(model.parameters(), lr=0.01, weight_decay=0.1)
        for _ in range(5):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        results |= {f"{name}.{key}": value for key, value in model.state_dict().items()}
    save_file(results, out)


def save_logits(model: nn.Module, folder: Path) -> None:
    """Save a ResNet's weights, two images, and its logits for them."""
    coarse = torch.rand(2, 3, 14, 14)
    images = (nn.functional.interpolate(coarse, size=224, mode="bilinear") * 255).to(torch.uint8)
    mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
    deviation = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    logits = model.eval()((images / 255 - mean) / deviation).detach()
    folder.mkdir()
    save_file(model.state_dict(), folder / "weights.safetensors")
    save_file({"images": images, "logits": logits}, folder / "expected.safetensors")


def timm_logits(out: str) -> None:
    import timm

    for name in ("resnet18", "resnet50"):
        try:
            model = timm.create_model(f"{name}.a1_in1k", pretrained=True)
        except (OSError, RuntimeError) as error:
            print(error, file=sys.stderr)
            sys.exit(CANNOT_DOWNLOAD)
        save_logits(model, Path(out) / name)


def torchvision_logits(out: str) -> None:
    from torchvision import models

    for name in ("resnet18", "resnet50"):
        model = models.get_model(name)
        # Gives batch norm statistics other than 0 and 1.
        model(torch.randn(4, 3, 64, 64))
        save_logits(model, Path(out) / name)


def upright_on_white(path: Path) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    colours = image.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")


def decode(folder: str, out: str) -> None:
    """Save the pixels of each image in `folder` under its file name."""
    pixels = {path.name: torch.tensor(np.array(upright_on_white(path))) for path in Path(folder).iterdir()}
    save_file(pixels, out)


def make_jpegs(folder: str, out: str) -> None:
    """Write a JPEG of each colour type and orientation, and decode them. Also resize one."""
    picture = Image.fromarray(torch.randint(256, (6, 9, 3), dtype=torch.uint8).numpy()).resize((90, 60))
    Path(folder).mkdir()
    for mode in ("L", "CMYK"):
        picture.convert(mode).save(Path(folder) / f"{mode}.jpg", subsampling=0)
    picture.save(Path(folder) / "progressive.jpg", progressive=True, subsampling=0)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture.save(Path(folder) / f"turned{orientation}.jpg", exif=exif, subsampling=0)
        picture.save(Path(folder) / f"turned{orientation}.png", exif=exif)
    decode(folder, out)
    small = ImageOps.fit(picture, (16, 16), Image.Resampling.BILINEAR)
    save_file({"small": torch.tensor(np.array(small)).permute(2, 0, 1).contiguous()}, out + ".resized")


COMMANDS: list[Callable[..., None]] = [
    fashion_accuracy,
    fashion_overlap,
    optimizer_steps,
    timm_logits,
    torchvision_logits,
    decode,
    make_jpegs,
]

if __name__ == "__main__":
    torch.manual_seed(0)
    {command.__name__: command for command in COMMANDS}[sys.argv[1]](*sys.argv[2:])
