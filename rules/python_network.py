"""Exports the user's nn.Module for the trainer. docs/contributing/formats.md describes the archive."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import io
import itertools
import json
import logging
import math
import os
import random
import re
import sys
import traceback
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

try:
    import torch
    from torch._export.serde import serialize
    from torch.utils._python_dispatch import TorchDispatchMode
except ImportError:
    sys.exit(
        f"python_network needs PyTorch 2.9 or later in {sys.executable}, or in the target's `environment`"
    )

SAMPLES = 3  # torch.export takes a size of 0 or 1 for a constant.
Json = dict[str, Any]


class Recording(TorchDispatchMode):  # type: ignore[misc]
    """Writes what a constructor does to tensors as a graph, which the trainer can run with another seed."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Json] = []
        self.storages: dict[int, tuple[Json, Any]] = {}  # Only those whose values the graph can make.

    def add(self, operator: str, inputs: Json, outputs: int) -> list[Json]:
        made = [{"as_tensor": {"name": f"{len(self.nodes)}.{index}"}} for index in range(outputs)]
        named = [{"name": name, "arg": value} for name, value in inputs.items()]
        self.nodes.append({"target": f"torch.ops.{operator}", "inputs": named, "outputs": made})
        return made

    def argument(self, value: Any) -> Json:
        """Raises a KeyError for what the graph cannot make, such as weights from a file."""
        if isinstance(value, torch.Tensor):
            base, first = self.storages[storage_of(value)]
            if first.dtype != value.dtype:
                raise KeyError(value.dtype)
            place = {"size": value.shape, "stride": value.stride(), "storage_offset": value.storage_offset()}
            view = {name: self.argument(numbers) for name, numbers in place.items()}
            return self.add("aten.as_strided.default", {"self": base, **view}, 1)[0]
        if isinstance(value, (list, tuple)):
            return {"as_list": [self.argument(item) for item in value]}
        if isinstance(value, torch.dtype):
            return {"as_scalar_type": int(serialize._TORCH_TO_SERIALIZE_DTYPE[value])}
        if isinstance(value, float):
            return {"as_float": value if math.isfinite(value) else json.dumps(value)}
        if value is None or isinstance(value, (torch.device, torch.layout, torch.memory_format)):
            return {"as_none": True}
        return {{bool: "as_bool", int: "as_int", str: "as_string"}[type(value)]: value}

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator.is_view:
            return operator(*args, **(kwargs or {}))
        holes = operator._schema.arguments
        given = {hole.name: value for hole, value in zip(holes, args)} | (kwargs or {})  # noqa: B905
        try:
            inputs = {name: self.argument(value) for name, value in given.items()}
        except KeyError:
            inputs = None
        result = operator(*args, **(kwargs or {}))
        results = result if isinstance(result, tuple) else (result,)
        if inputs is None or operator.namespace != "aten" or not all(map(storage_of, results)):
            for hole in holes:
                if hole.alias_info and hole.alias_info.is_write:
                    self.storages.pop(storage_of(given.get(hole.name)), None)
            return result
        for made, tensor in zip(self.add(str(operator), inputs, len(results)), results):  # noqa: B905
            if not operator._schema.is_mutable:
                self.storages[storage_of(tensor)] = made, tensor.detach()
        return result


def storage_of(value: Any) -> int:
    is_plain = isinstance(value, torch.Tensor) and value.is_cpu and value.layout == torch.strided
    return int(value.untyped_storage()._cdata) if is_plain else 0


def require_clear_order(preprocessing: dict[str, Any]) -> None:
    """By name, t10 comes before t2, which scrambles a sequence or an image."""
    columns = [] if "column_order" in preprocessing else preprocessing.get("columns", [])
    for first, second in itertools.pairwise(column["name"] for column in columns):
        parts = [re.split("([0-9]+)", name) for name in (first, second)]
        numbers = [[int(digits) for digits in name[1::2]] for name in parts]
        if parts[0][::2] == parts[1][::2] and numbers[0] > numbers[1]:
            sys.exit(
                f'the network would get the column "{first}" before "{second}"; set the param column_order '
                'of the dataset to "file" or, if the order does not matter, to "name"'
            )


def read_data(folder: Path) -> tuple[Any, int]:
    """The first training samples as the network gets them, and how many outputs it must have."""
    if not (folder / "dataset.json").exists():
        sys.exit("the input data is not prepared data; give it the label that torch_train gets as its data")
    with (folder / "train.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))["inputs"]
        count, *shape = header["shape"]
        start, end = header["data_offsets"]
        if count == 0:
            sys.exit("the input data has no training samples")
        file.seek(start, os.SEEK_CUR)
        rows = bytearray(file.read((end - start) // count * min(count, SAMPLES)))
    is_image = header["dtype"] == "U8"
    batch = torch.frombuffer(rows, dtype=torch.uint8 if is_image else torch.float32).view(-1, *shape)
    batch = torch.cat([batch] * SAMPLES)[:SAMPLES].clone()
    schema = json.loads((folder / "dataset.json").read_text())
    require_clear_order(schema["preprocessing"])
    return batch / 255 if is_image else batch, len(schema.get("classes", [None]))


def find_constructor(text: str) -> Any:
    module, _, name = text.partition(":")
    module = module.removesuffix(".py").replace("/", ".")
    if not module or not name:
        sys.exit(f'the param network is "{text}"; write MODULE:NAME, such as "net:Net" for Net in net.py')
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (module, module.partition(".")[0]):
            raise
        sys.exit(f'the param network names the module "{module}", which is not there; list its file in srcs')
    return getattr(found, name, None) or sys.exit(f'the module "{module}" has no "{name}"')


def construct(make: Callable[[], Any], seed: int, batch: Any) -> tuple[Any, Recording]:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    torch.manual_seed(seed)
    with Recording() as recording:
        network = make()
    if not isinstance(network, torch.nn.Module):
        sys.exit(f"the param network must give a torch.nn.Module, and gave a {type(network).__name__}")
    network.cpu()
    if any(map(torch.nn.parameter.is_lazy, network.state_dict(keep_vars=True).values())):
        network.eval()(batch)
    return network, recording


def construct_twice(make: Callable[[], Any], seed: int, batch: Any) -> tuple[Any, Json]:
    """The network, and a graph that draws the tensors in which two seeds differ."""
    other, other_recording = construct(make, seed + 1, batch)
    network, recording = construct(make, seed, batch)
    if recording.nodes != other_recording.nodes:
        recording = Recording()
    others = other.state_dict()
    drawn, fixed = {}, []
    for name, tensor in network.state_dict().items():
        if name not in others or not torch.equal(tensor, others[name]):
            try:
                drawn[name] = recording.argument(tensor)
            except KeyError:
                fixed.append(name)
    if fixed:
        print(f"warning: only this target's seed decides {len(fixed)} first weights, such as {fixed[0]}")
    graph = {"inputs": [], "nodes": recording.nodes if drawn else [], "outputs": list(drawn.values())}
    return network, {"seed": seed, "drawn": list(drawn), "first_weights": graph}


def export(network: Any, batch: Any) -> Any:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # On a failure it prints all the graph so far.
            return torch.export.export(network, (batch,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        frames = [
            frame
            for frame in frames
            if not frame.filename.startswith((torch.__path__[0], "<"))
            or (frame.name == "forward" and "/nn/modules/" in frame.filename)
        ]
        place = "the network"
        if frames:
            file = os.path.relpath(frames[-1].filename).rpartition("-packages/")[2]
            place = f"{file}:{frames[-1].lineno}: `{frames[-1].line}`"
        cause = str(error).strip().partition("For more information")[0][:1000]
        if "data-dependent" in cause:
            cause = "its control flow depends on a tensor's values; use torch.where or torch.cond"
        elif "Constraints violated" in cause:
            cause = f"it depends on the size of the batch: {str(error).splitlines()[1].strip(' -')}"
        sys.exit(f"{place} cannot be exported: {cause}")


def python_state(network: Any) -> Json:
    """What a graph would hold as constants."""
    state: Json = {"random numbers from Python's `random`": random.getstate()}
    if "numpy" in sys.modules:
        _, words, *rest = sys.modules["numpy"].random.get_state()
        state["random numbers from NumPy"] = words.tobytes(), rest
    for path, module in network.named_modules(prefix="self"):
        numbers = {name: value for name, value in vars(module).items() if type(value) in (int, float)}
        state |= {f"a new value of {path}.{name}": value for name, value in numbers.items()}
    return state


def try_out(network: Any, forward: Any, batch: Any, outputs: int) -> Json:
    """Its outputs and gradients, by name."""
    network.zero_grad()
    torch.manual_seed(0)
    result = forward(batch.clone())
    if not isinstance(result, torch.Tensor) or result.shape != (len(batch), outputs):
        got = tuple(result.shape) if isinstance(result, torch.Tensor) else f"a {type(result).__name__}"
        sys.exit(
            f"forward must give a tensor of shape (batch, {outputs}); a batch of {len(batch)} gave {got}"
        )
    if result.requires_grad:
        result.backward(torch.randn_like(result))
    gradients = {name: each.grad for name, each in network.named_parameters() if each.grad is not None}
    return {"": result.detach(), **gradients}


def check_predictions(network: Any, batch: Any, outputs: int) -> None:
    logits = try_out(network, network, batch, outputs)[""]
    if outputs > 1 and logits.min() >= 0 and torch.allclose(logits.sum(1), torch.ones(len(batch))):
        sys.exit("forward gives probabilities, and the trainer takes logits; leave out the last softmax")
    if not torch.allclose(network(batch.clone()), logits, atol=1e-5, equal_nan=True):
        print("warning: the network is random in evaluation too; does a dropout lack training=self.training?")
    try_out(network, network, batch[:1], outputs)


def export_checked(network: Any, batch: Any, outputs: int) -> tuple[zipfile.ZipFile, list[str]]:
    """The archive, and the parameters that get gradients. It must compute what the module does."""
    buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}

    def restore_buffers() -> None:
        with torch.no_grad():
            for name, buffer in network.named_buffers():
                if name in buffers and buffer.shape == buffers[name].shape:
                    buffer.copy_(buffers[name])

    try_out(network, network, batch, outputs)  # The first call may fill caches.
    restore_buffers()
    before = python_state(network)
    wanted = try_out(network, network, batch, outputs)
    for name, value in python_state(network).items():
        if before.get(name) != value:
            sys.exit(
                f"the network cannot be exported: each call of forward takes {name}; keep that in tensors"
            )
    restore_buffers()
    program = export(network, batch)
    program.example_inputs = None
    file = io.BytesIO()
    torch.export.save(program, file)
    got = try_out(network, program.module(), batch, outputs)
    restore_buffers()
    for name in sorted(wanted.keys() | got.keys()):
        first, second = (each.get(name, torch.zeros(())).float() for each in (wanted, got))
        if (first - second).norm() > 1e-3 * first.norm() + 1e-4:
            what = f"gradient for {name}" if name else "output"
            sys.exit(
                f"the exported network gives another {what}; torch.export drops a custom backward, and hooks"
            )
    if any(
        "higher_order" in getattr(node.target, "__module__", "") and "cond" in node.name
        for node in program.graph.nodes
    ):
        wanted = {name: None for name, each in network.named_parameters() if each.requires_grad}
    return zipfile.ZipFile(file), [name for name in wanted if name]


def files_of(archive: zipfile.ZipFile) -> dict[str, bytes]:
    """Without line numbers and the like, so that an edit to a comment gives the same bytes."""
    files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    if "data/weights/model_weights_config.json" not in files:
        sys.exit(f"python_network needs PyTorch 2.9 or later, and {sys.executable} has {torch.__version__}")
    files.pop(".data/serialization_id", None)
    program = json.loads(
        files["models/model.json"],
        object_hook=lambda part: part | {"metadata": {}} if "target" in part else part,
    )
    return files | {"models/model.json": json.dumps(program).encode()}


def main() -> None:
    data, weights, out = sys.argv[1:]
    params = json.loads(Path(os.environ["MLBUILD_PARAMS"]).read_text())
    constructor, seed = find_constructor(params.pop("network")), params.pop("seed")
    params |= {"weights": weights} if weights else {}
    batch, outputs = read_data(Path(data))
    try:
        inspect.signature(constructor).bind(batch.shape[1:], outputs, **params)
    except TypeError as error:
        sys.exit(
            f"the network is called as NAME({', '.join(['input_shape', 'outputs', *params])}), which fails: "
            f"{error}; for a class with other arguments, name a function that takes these and makes it"
        )
    network, recipe = construct_twice(
        lambda: constructor(tuple(batch.shape[1:]), outputs, **params), seed, batch
    )

    warnings.filterwarnings("ignore", module="torch|contextlib|copyreg")
    logging.getLogger("torch").setLevel(logging.CRITICAL)
    files = files_of(export_checked(network.eval(), batch, outputs)[0])
    training, recipe["trained"] = export_checked(network.train(), batch, outputs)
    check_predictions(network.eval(), batch, outputs)
    if not recipe["trained"]:
        sys.exit("the network has nothing to train: no parameter that it uses has requires_grad")
    for name, content in files_of(training).items():
        if name.startswith(("models/", "data/constants/")):
            files[f"extra/training/{name}"] = content
    files["extra/mlbuild.json"] = json.dumps({"format_version": 1, **recipe}).encode()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(f"module/{name}"), content)
    count = sum(each.numel() for name, each in network.named_parameters() if name in recipe["trained"])
    print(f"exported {type(network).__name__}, with {count:,} parameters to train")


if __name__ == "__main__":
    main()
