"""Tries `mlbuild model serve` with real clients. python_cases_test.cpp runs each class."""

import base64
import contextlib
import csv
import http.client
import io
import json
import os
import random
import socket
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import tritonclient.http as triton

SHOP = """
[shop]
rule = "table_dataset"
inputs.file = "shop.csv"
params = { label = "big", drop = ["price"] }

[train]
rule = "torch_train"
inputs.data = ":shop"
params = { hidden = [8], epochs = 5, lr = 0.02 }

[guess]
rule = "torch_predict"
inputs = { model = ":train", samples = "new.csv" }
"""

PHOTOS = """
[photos]
rule = "image_dataset"
inputs.images = "photos"
params.size = 16

[net]
rule = "python_network"
srcs = ["net.py"]
inputs.data = ":photos"
params.network = "net:make"

[train]
rule = "torch_train"
inputs = { data = ":photos", module = ":net" }
params.epochs = 2

[guess]
rule = "torch_predict"
inputs = { model = ":train", samples = "photos/red" }
"""

NET = """from torch import nn
def make(shape, outputs):
    head = nn.LazyLinear(outputs)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), head)
"""

ROWS: list[dict[str, Any]] = [
    {"size": 35.125, "colour": "blue"},
    {"size": 2, "colour": "Red"},
    {"size": None, "colour": "unseen"},
]
REQUEST = {"dataframe_records": ROWS}


def mlbuild(*words: str, status: int = 0) -> str:
    done = subprocess.run(["mlbuild", *words], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def predicted(column: str) -> list[str]:
    with Path("mlbuild-out/guess/predictions.csv").open() as file:
        return [row[column] for row in csv.DictReader(file)]


def register_shop() -> None:
    rows = [(size, colour) for size in range(60) for colour in ("red", "blue", "green")]
    lines = [
        f"{size},{colour},{size + len(colour)},{'yes' if size > 30 else 'no'}\n" for size, colour in rows
    ]
    Path("shop.csv").write_text("size,colour,price,big\n" + "".join(lines))
    Path("new.csv").write_text("size,colour\n35.125,blue\n2,Red\n,unseen\n")
    Path("BUILD.toml").write_text(SHOP)
    mlbuild(":guess")
    mlbuild("model", "register", ":train", "shop")


class Serving(unittest.TestCase):
    def serve(self, *words: str) -> None:
        command = ["mlbuild", "model", "serve", "--json", "--port=0", *words]
        self.server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.addCleanup(self.server.terminate)
        assert self.server.stdout
        self.address = urlsplit(json.loads(self.server.stdout.readline())["url"]).netloc

    def ask(self, path: str, body: Any = None, **headers: str) -> tuple[int, Any]:
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            sent = body if isinstance(body, (bytes, type(None))) else json.dumps(body)
            names = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", path, sent, names)
            response = connection.getresponse()
            text = response.read().decode()
            return response.status, json.loads(text) if text.startswith("{") else text

    def connect(self) -> socket.socket:
        host, port = self.address.split(":")
        return socket.create_connection((host, int(port)), timeout=60)

    def check_close(self, got: Any, wanted: Any) -> None:
        np.testing.assert_allclose(np.array(got, float), np.array(wanted, float), rtol=1e-4, atol=1e-6)

    def check_invocation(self, body: Any, column: str, **headers: str) -> None:
        status, answer = self.ask("/invocations", body, **headers)
        self.assertEqual(status, 200, answer)
        self.assertEqual([str(row["prediction"]) for row in answer["predictions"]], predicted("prediction"))
        self.check_close([row[column] for row in answer["predictions"]], predicted(column))

    def infer(self, model: str, arrays: dict[str, Any], binary: bool = True) -> Any:
        inputs = []
        for name, array in arrays.items():
            inputs.append(triton.InferInput(name, array.shape, triton.np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array, binary_data=binary)
        with triton.InferenceServerClient(self.address) as client:
            self.assertTrue(
                client.is_server_live() and client.is_server_ready() and client.is_model_ready(model)
            )
            names = [output["name"] for output in client.get_model_metadata(model)["outputs"]]
            wanted = (
                None if binary else [triton.InferRequestedOutput(name, binary_data=False) for name in names]
            )
            return client.infer(model, inputs, outputs=wanted, request_id="mine")


class Tables(Serving):
    def runTest(self) -> None:
        register_shop()
        self.serve("shop@1")
        columns = {name: [row[name] for row in ROWS] for name in ROWS[0]}
        split = {"columns": list(columns), "data": [list(row.values()) for row in ROWS]}
        with_nan = json.dumps(REQUEST).replace("null", "NaN").encode()
        for body in REQUEST, {"dataframe_split": split}, {"inputs": columns}, {"instances": ROWS}, with_nan:
            self.check_invocation(body, "probability_yes")
        self.check_invocation(Path("new.csv").read_bytes(), "probability_yes", Content_Type="text/csv")

        run = json.loads(mlbuild("model", "list", "--json"))["versions"][0]["run"]
        for binary in True, False:
            arrays = {
                "size": np.array(columns["size"], np.float32),
                "colour": np.array(columns["colour"], object),
            }
            result = self.infer(
                "shop", arrays if binary else arrays | {"size": np.array(["35.125", "2", ""], object)}, binary
            )
            self.check_close(result.as_numpy("probabilities")[:, 1], predicted("probability_yes"))
            self.assertIn(result.as_numpy("prediction")[0], (b"yes", "yes"))
            named = [result.get_response()[field] for field in ("id", "model_version", "parameters")]
            self.assertEqual(named, ["mine", "1", {"run": run}])

        size = {"name": "size", "shape": [1], "datatype": "FP32", "data": [1]}
        faults: list[tuple[str, Any, str]] = [
            ("/invocations", {"dataframe_records": [{"size": "tall", "colour": "red"}]}, 'column "size"'),
            ("/invocations", {"dataframe_records": [{"size": 1}]}, '"colour"'),
            ("/invocations", {"dataframe_split": {"columns": ["size"], "data": [[1, 2]]}}, 'row 1 of "data"'),
            ("/invocations", {"rows": []}, "dataframe_split"),
            ("/invocations", b"[" * 100_000, "not JSON"),
            ("/v2/models/shop/infer", {"inputs": [size | {"shape": [2]}]}, 'input "size"'),
            ("/v2/models/shop/infer", {"inputs": [size | {"datatype": "FLOAT"}]}, '"datatype"'),
        ]
        for path, body, field in faults:
            status, answer = self.ask(path, body)
            self.assertEqual(status, 400)
            self.assertIn(field, answer["error"])
        self.assertEqual(self.ask("/v2/models/other/infer", REQUEST)[0], 404)
        self.assertEqual(self.ask("/invocations", REQUEST, Origin="http://example.org")[0], 403)
        self.assertIn(f'mlbuild_requests_total{{code="400"}} {len(faults)}', self.ask("/metrics")[1])

        generator = random.Random(0)
        seeds = [json.dumps(body) for _, body, _ in faults if isinstance(body, dict)] + [json.dumps(REQUEST)]
        for _ in range(1000):
            text = generator.choice(seeds)
            at = generator.randrange(len(text))
            piece = generator.choice(["", "[]", "{}", "-1", "null", '"', "1e999", "true", "[[1]]", "0"])
            mutated = (text[:at] + piece + text[at + generator.randrange(6) :]).encode()
            for path in "/invocations", "/v2/models/shop/infer":
                self.assertIn(self.ask(path, mutated)[0], (200, 400), mutated)


class Images(Serving):
    def runTest(self) -> None:
        from PIL import Image

        generator = np.random.default_rng(0)
        for channel, name in enumerate(("red", "green")):
            Path("photos", name).mkdir(parents=True)
            for index in range(10):
                pixels = generator.integers(0, 128, (20, 30, 3), np.uint8)
                pixels[..., channel] += 127
                Image.fromarray(pixels).save(f"photos/{name}/{index}.png")
        Path("BUILD.toml").write_text(PHOTOS)
        Path("net.py").write_text(NET)
        mlbuild(":guess")
        mlbuild("model", "register", ":train", "hue")
        self.serve("hue@1")
        files = [Path("photos/red", name).read_bytes() for name in predicted("file")]
        pixels = np.array([Image.open(io.BytesIO(file)) for file in files])
        self.check_invocation(
            {"inputs": [base64.b64encode(file).decode() for file in files]}, "probability_red"
        )
        self.check_invocation({"instances": pixels.tolist()}, "probability_red")
        for images in np.array(files, object), pixels, pixels.transpose(0, 3, 1, 2).copy():
            self.check_close(
                self.infer("hue", {"image": images}).as_numpy("probabilities")[:, 1],
                predicted("probability_red"),
            )
        self.assertIn(
            "whole numbers from 0 to 255",
            self.ask("/invocations", {"inputs": (pixels / 255).tolist()})[1]["error"],
        )
        self.assertIn("four axes", self.ask("/invocations", {"inputs": pixels[0].tolist()})[1]["error"])
        self.assertIn("image 1", self.ask("/invocations", {"inputs": ["AAAA"]})[1]["error"])


class OwnProgram(Serving):
    def register(self, network: Any, *inputs: Any) -> None:
        import torch

        batch = torch.export.Dim("batch")
        shapes = tuple({0: batch} for _ in inputs)
        torch.export.save(torch.export.export(network, inputs, dynamic_shapes=shapes), "saved")
        Path("BUILD.toml").write_text(
            '[m]\nsrcs = ["saved"]\noutputs.m = "m.pt2"\ncommand = "cp saved m.pt2"\n'
        )
        mlbuild("model", "register", ":m", "own")

    def runTest(self) -> None:
        import torch

        class Pair(torch.nn.Module):  # type: ignore[misc]
            def __init__(self, axis: int) -> None:
                super().__init__()
                self.words, self.wide, self.axis = (
                    torch.nn.Embedding(5, 1000),
                    torch.nn.Linear(1000, 1000),
                    axis,
                )

            def forward(self, ids: Any, scale: Any) -> Any:
                values = self.words(ids).sum(1) * scale
                for _ in range(20):
                    values = values + self.wide(values).tanh()
                return values[:, :3].softmax(self.axis), ids.sum(1)

        for axis in 1, 0:
            network = Pair(axis).eval()
            self.register(network, torch.zeros(2, 4).long(), torch.ones(2, 1))
            self.serve("own@latest")
            ids, scale = torch.tensor([[0, 1, 2, 3], [4, 4, 0, 1]]), torch.tensor([[0.5], [2.0]])
            wanted = network(ids, scale)[0].detach()
            result = self.infer("own", {"scale": scale.numpy(), "ids": ids.numpy()})
            np.testing.assert_allclose(result.as_numpy("output_0"), wanted, atol=1e-3)
            self.assertEqual(result.as_numpy("output_1").tolist(), [6, 9])

            # One in five has an index that is out of range.
            bodies = [
                {"inputs": {"ids": (ids + (index % 5 == 0)).tolist(), "scale": scale.tolist()}}
                for index in range(100)
            ]
            with ThreadPoolExecutor(16) as pool:
                answers = list(pool.map(lambda body: self.ask("/invocations", body), bodies))
            self.assertEqual([status for status, _ in answers], [400, 200, 200, 200, 200] * 20)
            for status, answer in answers:
                if status == 200:
                    np.testing.assert_allclose(answer["predictions"]["output_0"], wanted, atol=1e-3)

            def batches() -> int:
                return int(self.ask("/metrics")[1].split("\nmlbuild_batches_total ")[1].split()[0])

            before = batches()
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(lambda body: self.ask("/invocations", body), bodies[1:2] * 100))
            self.assertEqual(batches() - before < 100, axis == 1)
        self.assertIn(
            'input "ids" has shape [1, 1]',
            self.ask("/invocations", {"inputs": {"ids": [[1]], "scale": [[1]]}})[1]["error"],
        )


class Abandoned(OwnProgram):
    def runTest(self) -> None:
        import torch

        layer = torch.nn.Linear(2000, 2000)
        self.register(torch.nn.Sequential(torch.nn.Linear(1, 2000), *[layer] * 20).eval(), torch.ones(2, 1))
        self.serve("own@1")
        body = json.dumps({"inputs": [[1]] * 1024}).encode()
        with contextlib.ExitStack() as stack:
            for _ in range(10):
                client = stack.enter_context(self.connect())
                client.sendall(
                    b"POST /invocations HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
                )
        while True:
            lines = self.ask("/metrics")[1].splitlines()
            counts = {line.split('"')[1]: int(line.split()[1]) for line in lines if "{code=" in line}
            if sum(counts.values()) == 10:
                break
            time.sleep(0.05)
        self.assertGreater(counts["400"], counts.get("200", 0))


class Operating(Serving):
    def runTest(self) -> None:
        register_shop()
        mlbuild("model", "alias", "shop@1", "production")
        mlbuild("model", "register", ":train", "shop", "--set", ":train.seed=1")
        mlbuild("model", "register", ":guess", "shop")
        self.assertIn("shop@3 cannot be served", mlbuild("model", "serve", "shop@3", "--port=0", status=1))
        self.assertIn(
            "MLBUILD_SERVE_TOKEN", mlbuild("model", "serve", "shop@1", "--host=0.0.0.0", "--port=0", status=1)
        )
        os.environ["MLBUILD_SERVE_TOKEN"] = "made-up"
        token = {"Authorization": "Bearer made-up"}
        self.serve("shop@production", "--max-body=10K", "--max-batch=5", "--max-connections=12")
        self.assertEqual([self.ask(path)[0] for path in ("/ping", "/metrics")], [200, 401])
        self.assertEqual(self.ask("/invocations", REQUEST, Authorization="Bearer made-u")[0], 401)
        self.assertEqual(self.ask("/invocations", {"dataframe_records": ROWS * 2}, **token)[0], 413)
        self.assertEqual(self.ask("/invocations", b" " * 3_000_000, **token)[0], 413)
        with contextlib.ExitStack() as stack:
            for _ in range(12):
                stack.enter_context(self.connect())
            # Some may have been refused while earlier ones were closing.
            while self.ask("/v2", **token)[0] != 429:
                stack.enter_context(self.connect())
            self.assertEqual(self.ask("/v2/health/live")[0], 200)
        while self.ask("/v2", **token)[0] != 200:
            time.sleep(0.01)

        def ask_until_swapped(_: int) -> set[str]:
            versions: set[str] = set()
            with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
                while "2" not in versions:
                    connection.request("POST", "/invocations", json.dumps(REQUEST), token)
                    versions.add(json.load(connection.getresponse())["model_version"])
            return versions

        with ThreadPoolExecutor(4) as pool:
            seen = pool.map(ask_until_swapped, range(4))
            mlbuild("model", "alias", "shop@3", "production")
            time.sleep(1)
            mlbuild("model", "alias", "shop@2", "production")
            self.assertEqual(set().union(*seen), {"1", "2"})

        body = json.dumps(REQUEST).encode()
        with self.connect() as slow:
            slow.sendall(
                b"POST /invocations HTTP/1.1\r\nAuthorization: Bearer made-up\r\nExpect: 100-continue\r\n"
            )
            slow.sendall(b"Content-Length: %d\r\n\r\n" % len(body))
            self.assertIn(b"100 Continue", slow.recv(100))
            self.server.terminate()
            with contextlib.suppress(ConnectionError):
                while self.ask("/v2/health/ready")[0] in (200, 503):
                    time.sleep(0.05)
            slow.sendall(body)
            self.assertIn(b"200 OK", slow.recv(100))
        self.assertEqual(self.server.wait(), 0)


if __name__ == "__main__":
    unittest.main()
