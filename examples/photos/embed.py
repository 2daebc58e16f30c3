"""Writes PHOTO.npy for each photo of a folder. Put your own model in `embed`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def embed(photo: Image.Image) -> np.ndarray:
    small = ImageOps.exif_transpose(photo).convert("RGB").resize((8, 8))
    vector = np.asarray(small, dtype=np.float32).ravel() - 127.5
    return vector / np.linalg.norm(vector)


def main() -> None:
    photos, vectors = map(Path, sys.argv[1:])
    for path in photos.rglob("*"):
        if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".webp"):
            place = vectors / f"{path.relative_to(photos)}.npy"
            place.parent.mkdir(parents=True, exist_ok=True)
            with Image.open(path) as photo:
                np.save(place, embed(photo))


if __name__ == "__main__":
    main()
