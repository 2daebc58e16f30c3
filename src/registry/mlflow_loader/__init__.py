"""MLflow's loader for a model that mlbuild's torch_train made. It gives torch_predict's answers."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from safetensors.numpy import load_file

ROWS_PER_BATCH = 4096
IMAGES_PER_BATCH = 32


def under_prefix(weights: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}


def perceptron(weights: Mapping[str, Any], layers: int) -> Callable[[Any], Any]:
    """The linear layers fc1, fc2 and so on, with ReLU between them."""

    def forward(batch: Any) -> Any:
        values = batch.reshape(len(batch), -1)
        for number in range(1, layers + 1):
            if number > 1:
                values = np.maximum(values, 0)
            values = values @ weights[f"fc{number}.weight"].T + weights[f"fc{number}.bias"]
        return values

    return forward


def network_stages(card: Mapping[str, Any], weights: Mapping[str, Any]) -> list[Callable[[Any], Any]]:
    """The functions that, one after another, turn a batch into outputs. Only convolutions import torch."""
    architecture = card["architecture"]
    stages: list[Callable[[Any], Any]] = []
    if "backbone" in card:
        from .convolutions import ResNet

        stages.append(ResNet(under_prefix(weights, "backbone."), card["preprocessing"]))
        weights = under_prefix(weights, "head.")
    if architecture["model"] in ("resnet18", "resnet50"):
        from .convolutions import ResNet

        return [*stages, ResNet(weights, card["preprocessing"])]
    if architecture["model"] == "cnn":
        from .convolutions import Blocks

        stages.append(Blocks(weights, len(architecture["channels"])))
    return [*stages, perceptron(weights, len(architecture["hidden"]) + 1)]


class Model:
    def __init__(self, folder: Path) -> None:
        self.card = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        self.stages = network_stages(self.card, load_file(folder / "model.safetensors"))

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> Any:
        """A DataFrame with a row for each sample: `prediction`, and `probability_CLASS` for each class."""
        try:
            answers = self.answers(self.outputs(data, params or {}))
        except ValueError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        if isinstance(data, pd.DataFrame | pd.Series):
            answers.index = data.index
        return answers

    def batches(self, data: Any, params: Mapping[str, Any]) -> Iterator[Any]:
        preprocessing = self.card["preprocessing"]
        if preprocessing["kind"] == "table":
            from .tables import encode_rows

            rows = encode_rows(data, preprocessing, params)
            for start in range(0, len(rows), ROWS_PER_BATCH):
                yield rows[start : start + ROWS_PER_BATCH]
        else:
            from .images import prepare_images

            for images in prepare_images(data, tuple(preprocessing["shape"]), IMAGES_PER_BATCH):
                yield images.astype(np.float32) / np.float32(preprocessing["divide_by"])

    def outputs(self, data: Any, params: Mapping[str, Any]) -> Any:
        parts = [np.empty((0, self.card["architecture"]["outputs"]), np.float64)]
        for values in self.batches(data, params):
            for stage in self.stages:
                values = stage(values)
            parts.append(values)
        outputs = np.concatenate(parts)
        broken = np.flatnonzero(~np.isfinite(outputs).all(axis=1))
        if len(broken) > 0:
            raise ValueError(f"sample {broken[0] + 1}: the model's output is NaN or infinite")
        return outputs

    def answers(self, outputs: Any) -> Any:
        if self.card["task"] == "regression":
            scaling = self.card["label_scaling"]
            return pd.DataFrame({"prediction": outputs[:, 0] * scaling["scale"] + scaling["mean"]})
        classes = self.card["classes"]
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        answers = pd.DataFrame(probabilities, columns=[f"probability_{name}" for name in classes])
        answers.insert(0, "prediction", np.array(classes, dtype=object)[outputs.argmax(axis=1)])
        return answers


def _load_pyfunc(path: str) -> Model:
    return Model(Path(path))
