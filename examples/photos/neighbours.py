"""Writes a table of each photo and the one most like it."""

import csv
import sys
from pathlib import Path

import numpy as np


def main() -> None:
    folder, table = map(Path, sys.argv[1:])
    paths = sorted(folder.rglob("*.npy"))
    names = [path.relative_to(folder).with_suffix("") for path in paths]
    vectors = np.array([np.load(path) for path in paths])
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["photo", "nearest", "similarity"])
        for row, name in enumerate(names):
            similarity = vectors @ vectors[row]
            similarity[row] = -np.inf
            writer.writerow([name, names[similarity.argmax()], f"{similarity.max():.3f}"])


if __name__ == "__main__":
    main()
