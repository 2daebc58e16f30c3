"""The trainer's models on ONNX Runtime behind FastAPI, tuned: one thread, no validation, and raw pixels.

`onnx_peer.py FOLDER` converts a model of torch_train's, and `onnx_peer.py FOLDER PORT` then serves it.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(sys.argv[1])
CARD = json.loads((FOLDER / "model.json").read_text())


def convert() -> None:
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional

    weights, architecture = load_file(FOLDER / "model.safetensors"), CARD["architecture"]

    class Network(torch.nn.Module):  # type: ignore[misc]
        def forward(self, values: Any) -> Any:
            for block in range(1, len(architecture.get("channels", [])) + 1):
                norm = [
                    weights[f"bn{block}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")
                ]
                values = functional.conv2d(values, weights[f"conv{block}.weight"], padding=1)
                values = functional.max_pool2d(functional.batch_norm(values, *norm), 2).relu()
            values = values.flatten(1)
            for layer in range(1, len(architecture["hidden"]) + 2):
                values = values.relu() if layer > 1 else values
                values = functional.linear(values, weights[f"fc{layer}.weight"], weights[f"fc{layer}.bias"])
            return values.softmax(1)

    sample = torch.zeros(1, *architecture["input_shape"])
    torch.onnx.export(Network(), (sample,), "model.onnx", input_names=["x"], dynamo=False)


def serve(port: int) -> None:
    import fastapi
    import onnxruntime
    import uvicorn

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)
    shape, columns = CARD["preprocessing"]["shape"], CARD["preprocessing"].get("columns", [])
    places = [{name: index for index, name in enumerate(column.get("categories", []))} for column in columns]

    def encode(row: dict[str, Any]) -> Any:
        values, at = np.zeros((1, *shape), np.float32), 0
        for column, categories in zip(columns, places, strict=True):
            cell = row[column["name"]]
            if categories:
                if (index := categories.get(str(cell).lower())) is not None:
                    values[0, at + index] = 1
            elif cell is not None:
                values[0, at] = (cell - column["mean"]) / column["scale"]
            elif column["marks_missing"]:
                values[0, at + 1] = 1
            at += len(categories) or 1 + column["marks_missing"]
        return values

    app = fastapi.FastAPI()

    async def answer(request: fastapi.Request) -> fastapi.Response:
        body = await request.body()
        if columns:
            values = encode(json.loads(body)["dataframe_records"][0])
        else:
            values = np.frombuffer(body[-784:], np.uint8).reshape(1, *shape) / np.float32(255)
        (chances,) = session.run(None, {"x": values})[0]
        text = json.dumps(
            {"prediction": CARD["classes"][chances.argmax()], "probabilities": chances.tolist()}
        )
        return fastapi.Response(text, media_type="application/json")

    app.post("/{path:path}")(answer)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", access_log=False)


if __name__ == "__main__":
    serve(int(sys.argv[2])) if len(sys.argv) > 2 else convert()
