"""Draws numbered pictures of a disc on a plain ground."""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw


def main() -> None:
    count, folder = int(sys.argv[1]), Path(sys.argv[2])
    for number in range(count):
        chance = random.Random(number)
        picture = Image.new("RGB", (96, 64), tuple(chance.randbytes(3)))
        left, top = chance.randrange(64), chance.randrange(32)
        ImageDraw.Draw(picture).ellipse((left, top, left + 32, top + 32), fill=tuple(chance.randbytes(3)))
        picture.save(folder / f"{number}.jpg")


if __name__ == "__main__":
    main()
