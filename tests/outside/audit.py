"""Gives mlbuild's evidence and runs to the tools that others use. python_cases_test.cpp runs each class."""

import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path
from typing import Any

PROJECT = r"""
[train]
may_read = ["."]
params = { lr = 0.5, name = "a,b" }
outputs = { model = "model/" }
command = "python train.py ${{params.lr}}"

[test]
inputs = { model = ":train" }
outputs = { report = "report" }
command = "echo '{\"accuracy\": 0.75}' | tee report > $MLBUILD_METRICS"
"""

TRAIN = """import json, os, pathlib, sys, yaml
rate = float(sys.argv[1])
with open(os.environ["MLBUILD_METRICS"], "a") as metrics:
    for step in range(1, 2001):
        print(json.dumps({"step": step, "loss": rate / step}), file=metrics)
    print('{"gap (%)": NaN}', file=metrics)
os.makedirs("model/a", exist_ok=True)
for name in "a/b", "a.b", "a-b", "wéights":
    pathlib.Path("model", name).write_bytes(pathlib.Path("rows.csv").read_bytes() + name.encode())
sys.exit(rate > 1)
"""


def run(*words: str, status: int = 0) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def register() -> None:
    Path("BUILD.toml").write_text(PROJECT)
    Path("train.py").write_text(TRAIN)
    Path("rows.csv").write_text("x\n1\n")
    Path("workspace.toml").write_text('[attribution."rows.csv"]\nlicense = "CC-BY-4.0"\n')
    run("mlbuild", ":test", "--experiment", "first")
    run("mlbuild", "model", "register", ":train", "fit")


class Signatures(unittest.TestCase):
    def both_say(self, status: int) -> None:
        run("mlbuild", "model", "verify", "tried", "--key", "key.pub", status=status)
        theirs = ["verify", "key", "tried", "--signature", "tried/model.sig", "--public_key", "key.pub"]
        run(sys.executable, "-m", "model_signing", *theirs, status=status)

    def runTest(self) -> None:
        register()
        for signer, curve in ("mlbuild", "prime256v1"), ("model_signing", "secp384r1"):
            run("openssl", "ecparam", "-name", curve, "-genkey", "-noout", "-out", "../key.pem")
            run("openssl", "pkey", "-in", "../key.pem", "-pubout", "-out", "key.pub")
            if signer == "mlbuild":
                run("mlbuild", "model", "sign", "fit@1", "--key", "../key.pem")
                run("mlbuild", "model", "get", "fit@1", "--to", "got")
            else:
                Path("got/model.sig").unlink()
                theirs = ["sign", "key", "got", "--signature", "got/model.sig", "--private_key", "../key.pem"]
                run(sys.executable, "-m", "model_signing", *theirs)
            for change in "true", "echo >> model/a.b", "touch model/added", "rm model/a/b":
                with self.subTest(signer=signer, change=change):
                    shutil.rmtree("tried", ignore_errors=True)
                    shutil.copytree("got", "tried")
                    run("sh", "-c", "cd tried && " + change)
                    self.both_say(0 if change == "true" else 1)


class Documents(unittest.TestCase):
    def runTest(self) -> None:
        from cyclonedx.schema import SchemaVersion
        from cyclonedx.validation.json import JsonStrictValidator
        from huggingface_hub import ModelCard

        register()
        for subject in ":test", "fit@1":
            text = run("mlbuild", "lineage", subject, "--format", "cyclonedx")
            self.assertIsNone(JsonStrictValidator(SchemaVersion.V1_6).validate_str(text))
        bom = json.loads(text)
        components = {component["name"]: component for component in bom["components"]}
        self.assertEqual(components["rows.csv"]["licenses"], [{"license": {"name": "CC-BY-4.0"}}])
        self.assertIn({"name": "mlbuild:origin", "value": "unknown"}, components["rows.csv"]["properties"])
        self.assertIn("pyyaml", [name.lower() for name in components])
        card = bom["metadata"]["component"]["modelCard"]
        self.assertIn({"name": "mlbuild:param:lr", "value": "0.5"}, card["properties"])
        accuracy = {"type": "accuracy", "value": "0.75", "slice": "//:test"}
        self.assertIn(accuracy, card["quantitativeAnalysis"]["performanceMetrics"])

        (result,) = ModelCard(run("mlbuild", "model", "card", "fit@1")).data.eval_results
        self.assertEqual((result.metric_type, result.metric_value), ("accuracy", 0.75))


class Tracking(unittest.TestCase):
    def start_server(self) -> str:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
        options = ["--host=127.0.0.1", f"--port={port}", "--workers=1", "--backend-store-uri=sqlite:///db"]
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options], cwd="..", process_group=0
        )
        self.addCleanup(os.killpg, server.pid, signal.SIGKILL)
        while True:
            self.assertIsNone(server.poll())
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return f"http://127.0.0.1:{port}"
            time.sleep(0.2)

    def runTest(self) -> None:
        register()
        run("mlbuild", ":train", "--set", "lr=2", "--experiment", "first", status=1)
        uri = self.start_server()
        from mlflow import MlflowClient

        client = MlflowClient(uri)

        def copy() -> list[Any]:
            run("mlbuild", "runs", "--to-mlflow", uri)
            experiment = client.get_experiment_by_name("first")
            assert experiment
            return list(client.search_runs([experiment.experiment_id], order_by=["start_time"]))

        train, test, failed = copy()
        self.assertEqual([each.info.status for each in (train, test, failed)], ["FINISHED"] * 2 + ["FAILED"])
        self.assertEqual(sorted(train.data.params.values()), ["0.5", "a,b"])
        self.assertEqual(test.data.metrics, {"accuracy": 0.75})
        self.assertEqual(train.data.metrics["loss"], 0.5 / 2000)
        self.assertEqual(sum(map(math.isnan, train.data.metrics.values())), 1)

        # As a copy that was cut short is left.
        client.update_run(train.info.run_id, "RUNNING")
        run("mlbuild", "note", "2", "good enough")
        train, test, _ = copy()
        self.assertEqual(train.info.status, "FINISHED")
        self.assertEqual(len(client.get_metric_history(train.info.run_id, "loss")), 2000)
        self.assertEqual(test.data.tags["mlflow.note.content"], "good enough")
        self.assertIn("copied 0 runs", run("mlbuild", "runs", "--to-mlflow", uri))


if __name__ == "__main__":
    unittest.main()
