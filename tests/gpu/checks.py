"""What must hold on a GPU. Each check returns what it found, or raises CheckError."""

import json
import math
import re
import sys
from array import array
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from subprocess import PIPE, Popen

from workspace import CheckError, Workspace, require

ON_CPU = "resources.gpus=0"


def machine(workspace: Workspace) -> str:
    found = workspace.ask([workspace.program, "doctor"])
    trainer = found["trainer"]
    require(found["sandbox"] != "none", "this kernel offers no sandbox")
    require(trainer is not None, "mlbuild has no trainer")
    if workspace.gpus:
        require(bool(found["gpus"]), "mlbuild finds no GPU; --cpu rehearses without one")
        require(trainer["cuda"], f"the trainer's libtorch, {trainer['libtorch']}, has no CUDA")
    driver = f", driver in {found['gpu_driver']}" if workspace.gpus else ""
    watched = "watched" if found["discovery"] else "not watched"
    return f"{found['sandbox']}, {watched}{driver}; {trainer['libtorch']}"


def python_step(workspace: Workspace) -> str:
    workspace.run("python")
    first = workspace.output("python/found.json")
    found = json.loads(first)
    require(found["gpus"] == workspace.gpus, f"it saw {found['gpus']} GPUs")
    require(not found["saw_undeclared"], "it could read a file that it did not declare")
    require(found["accuracy"] > 0.9, f"it reached an accuracy of only {found['accuracy']}")
    again = workspace.ask(workspace.words("python"))["targets"]["//:python"]
    require(again["status"] == "cached", f"the next build ran it again: {again['reasons']}")
    workspace.run("python", "--force")
    require(workspace.output("python/found.json") == first, "a second run gave other weights")
    return f"{found['device']}, PyTorch {found['torch']}; learns, is cached, repeats"


def python_step_without_gpu(workspace: Workspace) -> str:
    workspace.run("python_without_gpu")
    count = json.loads(workspace.output("python_without_gpu/found.json"))["gpus"]
    require(count == 0, f"it saw {count} GPUs")
    return "sees none"


def repeats(name: str, workspace: Workspace, **settings: object) -> str:
    metrics = workspace.run(name, **settings)
    first = workspace.weights(name)
    workspace.run(name, "--force", **settings)
    require(workspace.weights(name) == first, "a second run gave other weights")
    require(metrics["loss"] < math.log(10), f"a loss of {metrics['loss']:.3f} is no better than a guess")
    return f"the same bytes twice; loss {metrics['loss']:.4f}"


def scores(workspace: Workspace) -> str:
    here = workspace.run("test")
    require(here["accuracy"] > 0.9, f"the accuracy is only {here['accuracy']}")
    on_cpu = workspace.run("test", "--force", f"--set=//:test.{ON_CPU}")
    close = math.isclose(here["loss"], on_cpu["loss"], rel_tol=1e-2, abs_tol=1e-5)
    require(close, f"the loss is {here['loss']}, and {on_cpu['loss']} on the CPU")
    return f"accuracy {here['accuracy']:.3f}, and {on_cpu['accuracy']:.3f} on the CPU"


def floats(content: bytes, tensor: str) -> "array[float]":
    """From a safetensors file."""
    start = 8 + int.from_bytes(content[:8], "little")
    begin, end = json.loads(content[8:start])[tensor]["data_offsets"]
    return array("f", content[start + begin : start + end])


def features(workspace: Workspace) -> "array[float]":
    return floats(workspace.output("features/data/test.safetensors"), "inputs")


def custom_network(workspace: Workspace) -> str:
    workspace.run("custom")
    counted = int(floats(workspace.weights("custom"), "batches")[0])
    expected = math.ceil(workspace.small_count / 40)
    require(counted == expected, f"its code ran for {counted} of {expected} batches")
    return f"its code ran for all {counted} batches"


def serving(workspace: Workspace) -> str:
    workspace.runner.run([workspace.program, "model", "register", "//:exported", "bands"])
    image = [[255 if row in (10, 11) else 0] * 28 for row in range(28)]
    chances = []
    for flags in ["--gpu"] * workspace.gpus, []:
        words = [workspace.program, "model", "serve", "bands@latest", "--port=0", "--json", *flags]
        with Popen(words, cwd=workspace.runner.folder, env=workspace.runner.variables, stdout=PIPE) as server:
            try:
                line = server.stdout.readline() if server.stdout else b""
                require(b'"url"' in line, "the server did not start")
                connection = HTTPConnection(json.loads(line)["url"].removeprefix("http://"), timeout=60)
                connection.request("POST", "/invocations", json.dumps({"inputs": [image]}))
                chances.append(json.load(connection.getresponse())["predictions"][0]["probability_3"])
            finally:
                server.terminate()
    require(
        math.isclose(chances[0], chances[1], abs_tol=1e-4),
        f"it gave {chances[0]}, and {chances[1]} on the CPU",
    )
    return f"a probability of {chances[0]:.4f}, as on the CPU"


def kind_of_network(kind: str) -> str:
    return f"--set=//:python_network.kind={kind}"


def waiting_networks(workspace: Workspace) -> str:
    for kind in "masked", "solving":
        loss = workspace.run("exported", kind_of_network(kind))["loss"]
        require(loss < 1, f"the {kind} network reached a loss of only {loss:.3f}")
    return "they learn"


def without_graph(workspace: Workspace) -> str:
    """The trainer captures no CUDA graph if over half of the GPU's memory is taken."""
    if not workspace.gpus:
        return "there are no graphs on a CPU"
    trainings = [("cnn",), *(("exported", kind_of_network(kind)) for kind in ("attention", "recurrent"))]

    def train_all() -> list[bytes]:
        weights = []
        for name, *flags in trainings:
            workspace.run(name, "--force", *flags)
            weights.append(workspace.weights(name))
        return weights

    with_graph = train_all()
    occupy = (
        "import sys, torch\n"
        "held = torch.empty(torch.cuda.mem_get_info()[0] * 6 // 10, dtype=torch.uint8, device='cuda')\n"
        "print('held', flush=True)\n"
        "sys.stdin.read()"
    )
    with Popen([sys.executable, "-c", occupy], stdin=PIPE, stdout=PIPE, text=True) as other:
        require(other.stdout is not None and other.stdout.readline() == "held\n", "no memory could be taken")
        for training, first, second in zip(trainings, with_graph, train_all(), strict=True):
            require(first == second, f"the weights of {' '.join(training)} differ from those with a graph")
    return "the same bytes as with one"


def full_precision(workspace: Workspace) -> str:
    """Rounding to 32 bits leaves an error of about 1e-6, and to TF32 several times 1e-4."""
    workspace.run("features")
    here = features(workspace)
    workspace.run("features", "--force", f"--set=//:features.{ON_CPU}")
    on_cpu = features(workspace)
    error = math.dist(here, on_cpu) / math.hypot(*on_cpu)
    finding = f"ResNet-18's features differ from the CPU's by {error:.1e}"
    require(error < 5e-5, finding)
    # A GPU sums in another order, so equal bits would mean that both ran on the CPU.
    require(error > 0 or not workspace.gpus, "the features equal the CPU's bit for bit")
    return finding


def finish_and_compare(workspace: Workspace, seed: int, epochs: int) -> int:
    """Returns the epoch from which the training went on."""
    metrics = workspace.run("cnn", seed=seed, epochs=epochs)
    resumed = re.search(r"resumed from epoch (\d+)", workspace.log("cnn"))
    if not resumed:
        raise CheckError("it began again at the first epoch")
    weights = workspace.weights("cnn")
    cold_metrics = workspace.run("cnn", "--force", seed=seed, epochs=epochs)
    require("resumed" not in workspace.log("cnn"), "--force did not begin at the first epoch")
    require(workspace.weights("cnn") == weights, "its weights differ from a cold run's")
    require(cold_metrics == metrics, "its metrics differ from a cold run's")
    return int(resumed[1])


def more_epochs(workspace: Workspace) -> str:
    workspace.run("cnn", seed=1, epochs=2)
    start = finish_and_compare(workspace, seed=1, epochs=4)
    require(start == 2, f"it went on from epoch {start}, not 2")
    return "2 + 2 epochs equal 4, bit for bit"


def killed(workspace: Workspace) -> str:
    # The kill may come too late for a short training.
    for epochs in (12, 48, 192):
        words = workspace.words("cnn", seed=epochs, epochs=epochs)
        workspace.runner.run(words, kill_at="epoch 1/")
        if workspace.ask([*words, "--dry-run"])["targets"]["//:cnn"]["status"] == "stale":
            start = finish_and_compare(workspace, seed=epochs, epochs=epochs)
            if start < epochs:
                return f"went on from epoch {start} of {epochs}; equals a cold run bit for bit"
    raise CheckError("each training had ended before it could be killed")


ALL: dict[str, Callable[[Workspace], str]] = {
    "Python step": python_step,
    "Python step without a GPU": python_step_without_gpu,
    "mlp repeats": partial(repeats, "mlp"),
    "cnn repeats": partial(repeats, "cnn"),
    "cnn in bf16 repeats": partial(repeats, "cnn", precision="bf16"),
    "resnet18 repeats": partial(repeats, "resnet"),
    "without a CUDA graph": without_graph,
    "a network in C++": custom_network,
    "a Python network repeats": partial(repeats, "exported"),
    "Python networks that wait": waiting_networks,
    "serving": serving,
    "scoring": scores,
    "fp32 is not TF32": full_precision,
    "resuming for more epochs": more_epochs,
    "resuming after kill -9": killed,
}
