"""Fits a line to points.csv, and writes it to model/. It knows nothing of mlbuild."""

import json
from pathlib import Path
from statistics import fmean


def read_points() -> list[tuple[float, float]]:
    rows = [line.split(",") for line in Path("points.csv").read_text().split()]
    return [(float(x), float(y)) for x, y in rows]


def fit(points: list[tuple[float, float]]) -> tuple[float, float]:
    mean_x = fmean(x for x, _ in points)
    mean_y = fmean(y for _, y in points)
    slope = fmean((x - mean_x) * (y - mean_y) for x, y in points) / fmean(
        (x - mean_x) ** 2 for x, _ in points
    )
    return slope, mean_y - slope * mean_x


def describe(slope: float, offset: float) -> str:
    """For people who import this file. Training never calls it."""
    return f"y = {slope:.2f} x + {offset:.2f}"


def main() -> None:
    points = read_points()
    slope, offset = fit(points)
    error = fmean(abs(slope * x + offset - y) for x, y in points)
    Path("model").mkdir(exist_ok=True)
    Path("model/line.json").write_text(json.dumps({"slope": slope, "offset": offset}))
    Path("model/metrics.json").write_text(json.dumps({"error": error}))


if __name__ == "__main__":
    main()
