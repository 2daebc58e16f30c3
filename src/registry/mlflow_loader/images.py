"""Turns files and arrays into a model's images, as mlbuild's src/torch/image does."""

import base64
import binascii
import io
import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

FULL = 255
MOST_JPEG_REDUCTION = 8
ORIENTATION_TAG = 0x0112


def orientation_of(exif: bytes) -> int:
    """Damaged EXIF data counts as upright. Pillow's own reading would also heed XMP."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = ">" if exif.startswith(b"MM") else "<"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, directory)
        for index in range(count):
            tag, value = struct.unpack_from(order + "H6xH", exif, directory + 2 + 12 * index)
            if tag == ORIENTATION_TAG:
                return int(value)
    except struct.error:
        pass
    return 1


def turn_upright(pixels: Any, orientation: int) -> Any:
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 6, 7):
        pixels = pixels[::-1]
    return pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels


def over_white(rgba: Any) -> Any:
    alpha = rgba[..., 3:].astype(np.uint16)
    return ((rgba[..., :3] * alpha + FULL // 2) // FULL + (FULL - alpha)).astype(np.uint8)


def jpeg_colours(image: Any, wanted_size: int) -> Any:
    reduction = 1
    while reduction < MOST_JPEG_REDUCTION and min(image.size) // (4 * reduction) >= wanted_size:
        reduction *= 2
    image.draft(None, (image.width // reduction, image.height // reduction))
    if image.mode != "CMYK":
        return np.asarray(image.convert("RGB"))
    # Pillow inverts the inks of every file, but only Adobe's programs store them inverted.
    inks = np.asarray(image).astype(np.uint16)
    paper = FULL - inks if "adobe" in image.info else inks
    return ((paper[..., :3] * paper[..., 3:] + FULL // 2) // FULL).astype(np.uint8)


def png_colours(image: Any) -> Any:
    if not image.mode.startswith("I"):
        return over_white(np.asarray(image.convert("RGBA")))
    # Pillow would clip 16-bit grey instead of scaling it.
    deep = np.asarray(image).astype(np.int32)
    grey = np.where(deep == image.info.get("transparency", -1), FULL, (deep + 128) // 257)
    return np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)


def decode(file: bytes, wanted_size: int) -> Any:
    """Upright pixels, by row, column and colour."""
    if not file.startswith((b"\xff\xd8", b"\x89PNG")):
        raise ValueError("it is neither a JPEG nor a PNG" if file else "it is empty")
    try:
        with Image.open(io.BytesIO(file), formats=("JPEG", "PNG")) as image:
            pixels = png_colours(image) if image.format == "PNG" else jpeg_colours(image, wanted_size)
            return turn_upright(pixels, orientation_of(image.info.get("exif", b"")))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"it is broken: {error}") from error


def from_base64(text: str) -> bytes:
    if text.startswith("data:"):
        text = text.partition(",")[2]
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except binascii.Error as error:
        raise ValueError("text must be a JPEG or PNG file in base64") from error


def array_colours(sample: Any, shape: tuple[int, ...]) -> Any:
    """The pixels of an array in any of the usual layouts, by row, column and colour."""
    pixels = np.asarray(sample)
    given = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and (given == shape or given[2] not in (1, 3, 4)):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.size == 0:
        raise ValueError(f"an array of shape {given} is no image; the first axis must count the images")
    is_numeric = pixels.dtype.kind in "uif"
    if not is_numeric or not np.all((pixels >= 0) & (pixels <= FULL) & (pixels == np.floor(pixels))):
        raise ValueError("pixels must be whole numbers from 0 to 255; the model scales them itself")
    pixels = pixels.astype(np.uint8)
    if pixels.shape[2] == 4:
        return over_white(pixels)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def resample_rows(pixels: Any, size: int, scale: float) -> Any:
    """A triangle filter over the middle of the first axis. It sums in the trainer's order and precision."""
    start = (len(pixels) - size * scale) / 2
    radius = max(scale, 1.0)
    centres = start + (np.arange(size) + 0.5) * scale
    firsts = np.maximum(np.floor(centres - radius + 0.5), 0).astype(np.int64)
    ends = np.minimum(np.floor(centres + radius + 0.5), len(pixels))
    sources = firsts + np.arange(math.ceil(2 * radius) + 1)[:, None]
    heights = np.maximum(1 - np.abs(sources + 0.5 - centres) / radius, 0)
    weights = np.where(sources < ends, heights, 0).astype(np.float32)
    weights /= weights.cumsum(axis=0)[-1]
    result = np.zeros((size, *pixels.shape[1:]), np.float32)
    for source, weight in zip(np.minimum(sources, len(pixels) - 1), weights, strict=True):
        result += weight[:, None, None] * pixels[source]
    return result


def crop_and_resize(pixels: Any, shape: tuple[int, ...]) -> Any:
    """Bytes by channel, row and column."""
    channels, height, width = shape
    scale = min(pixels.shape[1] / width, pixels.shape[0] / height)
    rows = resample_rows(pixels, height, scale)
    planes = resample_rows(rows.swapaxes(0, 1), width, scale).transpose(2, 1, 0)
    if channels == 1:
        planes = (0.299 * planes[0] + 0.587 * planes[1] + 0.114 * planes[2])[None]
    return np.clip(np.floor(planes.astype(np.float64) + 0.5), 0, FULL).astype(np.uint8)


def prepare_image(sample: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(sample, str):
        sample = from_base64(sample)
    if isinstance(sample, bytes | bytearray):
        return crop_and_resize(decode(bytes(sample), max(shape[1:])), shape)
    return crop_and_resize(array_colours(sample, shape), shape)


def samples_of(data: Any) -> list[Any]:
    if isinstance(data, pd.DataFrame | Mapping):
        names = list(data)
        if len(names) != 1:
            raise ValueError(f"give the images in one column, not in {len(names)}")
        data = data[names[0]]
    if isinstance(data, np.ndarray) and data.ndim == 0:
        data = data.item()
    if isinstance(data, str | bytes | bytearray):
        return [data]
    if not isinstance(data, list | tuple | np.ndarray | pd.Series):
        raise ValueError(f"give the images as a list, an array or a DataFrame, not as {type(data).__name__}")
    return list(data)


def prepare_images(data: Any, shape: tuple[int, ...], batch_size: int) -> Iterator[Any]:
    """Batches of bytes, by image, channel, row and column."""
    samples = samples_of(data)
    for start in range(0, len(samples), batch_size):
        batch = []
        for number, sample in enumerate(samples[start : start + batch_size], start + 1):
            try:
                batch.append(prepare_image(sample, shape))
            except ValueError as error:
                raise ValueError(f"image {number}: {error}") from error
        yield np.stack(batch)
