"""Tries the Python package against the real program. python_cases_test.cpp runs each class."""

import json
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import mlbuild

PIPELINE = r"""
[train]
params = { lr = 0.5, name = "a", sizes = [1], amp = false, pause = 0 }
outputs = { model = "model" }
command = '''
echo training; sleep ${{params.pause}}
printf 'step,loss\n1,2\n2,nan\n3,%s\n' ${{params.lr}} > metrics.csv
echo ${{params.lr}} > model
'''

[test]
inputs = { model = ":train" }
expect = { score = "< 5" }
command = '''echo "{\"score\": $(cat ${{inputs.model}})}" > $MLBUILD_METRICS'''
"""


class WithPipeline(unittest.TestCase):
    def setUp(self) -> None:
        Path("BUILD.toml").write_text(PIPELINE)


class Building(WithPipeline):
    def runTest(self) -> None:
        self.assertEqual(mlbuild.runs(), [])
        given = {"lr": 1e-5, "name": "'a, b' $HOME", "sizes": [2, 3], "amp": True}
        built = mlbuild.build(":test", set=given)
        first = built["//:train"]
        self.assertEqual(first.params, {**given, "pause": 0})
        self.assertEqual(built["//:test"].metrics, {"score": 1e-5})
        self.assertEqual(mlbuild.build(":test", set=given), built)

        folder = mlbuild.path(":train")
        grid = mlbuild.build(":test", grid={"lr": [1.0, 2.0], "name": ["x,y"]}, experiment="e")
        self.assertEqual(grid['//:test{lr=2.0,name="x,y"}'].metrics, {"score": 2})
        self.assertEqual(mlbuild.build(":test", set={"inputs.model": first})["//:test"], built["//:test"])
        mlbuild.build()
        self.assertEqual((folder / "model").read_text(), "1e-05\n")
        subprocess.run(["mlbuild", "tag", str(first.run), "best"], check=True)
        subprocess.run(["mlbuild", "model", "register", ":train", "fit"], check=True)
        self.assertEqual([mlbuild.path(first), mlbuild.path("best")], [folder, folder])
        self.assertEqual((mlbuild.path("fit@1") / "model").read_text(), "0.5\n")
        (folder / "model").chmod(0o644)
        (folder / "model").write_text("tuned")
        self.assertEqual((mlbuild.path("best") / "model").read_text(), "1e-05\n")
        self.assertEqual(
            [file.read_text() for file in Path(".mlbuild").glob("changed-copies/*/model")], ["tuned"]
        )
        self.assertNotIn("pandas", sys.modules)

        table = mlbuild.frame(mlbuild.runs(":test", experiment="e", sort="score", where="score>0"))
        self.assertEqual(table[["params.//:train.lr", "metrics.score"]].values.tolist(), [[2, 2], [1, 1]])
        self.assertTrue(mlbuild.frame([]).empty)
        history = mlbuild.history(first)
        self.assertEqual(history["step"].tolist(), [1, 2, 3])
        self.assertEqual(history["value"].isna().tolist(), [False, True, False])


class Failing(WithPipeline):
    def runTest(self) -> None:
        with self.assertRaisesRegex(mlbuild.Error, "did you mean") as refusal:
            mlbuild.build(":tset")
        self.assertIn("no target", refusal.exception.message)
        with self.assertRaisesRegex(mlbuild.BuildError, "//:test: .*score") as failure:
            mlbuild.build(":test", set={"lr": 9})
        self.assertEqual(list(failure.exception.errors), ["//:test"])
        with self.assertRaises(mlbuild.Error):
            mlbuild.path("--help")
        with self.assertRaises(TypeError):
            mlbuild.build(":test", grid={"name": "adam"})
        Path("notes").touch()
        Path("BUILD.toml").write_text(PIPELINE + '[reads]\ncommand = "cat notes"\n')
        with self.assertRaises(mlbuild.BuildError) as failure:
            mlbuild.build(":reads")
        self.assertIn("srcs", " ".join(failure.exception.hints))

        script = "import mlbuild; mlbuild.build(':train', set={'pause': 600})"
        with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as caller:
            assert caller.stderr
            self.assertIn("training", caller.stderr.readline())
            caller.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", caller.stderr.read())
        self.assertEqual(mlbuild.runs(limit=1)[0].status, "cancelled")


class Notebook(WithPipeline):
    def runTest(self) -> None:
        cell: dict[str, object] = {
            "cell_type": "code",
            "id": "a",
            "metadata": {},
            "outputs": [],
            "execution_count": None,
        }
        cell["source"] = "import mlbuild\nmlbuild.build(':test')['//:test'].metrics"
        notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
        Path("../in.ipynb").write_text(json.dumps(notebook))
        subprocess.run(
            ["papermill", "-k", "python3", "-l", "python", "../in.ipynb", "../out.ipynb"], check=True
        )
        outputs = json.dumps(json.loads(Path("../out.ipynb").read_text())["cells"][0]["outputs"])
        self.assertIn("//:train | training", outputs)
        self.assertIn("{'score': 0.5}", outputs)


if __name__ == "__main__":
    unittest.main()
