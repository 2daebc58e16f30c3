"""Tries `mlbuild ui` and `mlbuild report` in Chromium. python_cases_test.cpp runs each class."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import unittest
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

MARKUP = "</script><img src=x onerror=alert(1)><!-- & /*SCRIPT*/"

PIPELINE = r"""
[train]
srcs = ["train.sh"]
params = { lr = 1, seed = 1, points = 20 }
outputs = { model = "model" }
command = "sh train.sh ${{params.lr}} ${{params.seed}} ${{params.points}}"

[test]
inputs = { model = ":train" }
outputs = { report = "report.json" }
expect = { accuracy = "> 0" }
command = '''
echo "{\"accuracy\": 0.$(cat ${{inputs.model}})}" > $MLBUILD_METRICS
echo '{"classes": [{"name": "cat"}, {"name": "<b>dog"}], "confusion_matrix": [[9, 1], [3, 7]]}' > report.json
'''
"""

# The loss is lr plus a tenth of the seed, but for a spike of 50 at step 12,345.
TRAIN = """awk "BEGIN { print \\"step,loss\\"
for (i = 1; i <= $3; i++) print i \\",\\" (i == 12345 ? 50 : $1 + $2 / 10) }" > metrics.csv
echo $1$2 > model
"""


def mlbuild(*words: str, status: int = 0) -> Any:
    done = subprocess.run(["mlbuild", words[0], "--json", *words[1:]], capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def write_pipeline() -> None:
    Path("BUILD.toml").write_text(PIPELINE)
    Path("train.sh").write_text(TRAIN)


class InBrowser(unittest.TestCase):
    url: str

    def setUp(self) -> None:
        playwright = self.enterContext(sync_playwright())
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        self.addCleanup(browser.close)
        context = browser.new_context(
            viewport={"width": 1280, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
        )
        self.page = context.new_page()
        expect.set_options(timeout=30_000)
        faults: list[object] = []
        self.page.on("pageerror", lambda error: faults.append(error))
        self.addCleanup(lambda: self.assertEqual(faults, []))

    def serve(self, port: int = 0) -> str:
        words = ["mlbuild", "ui", "--json", "--no-open", "--port", str(port)]
        self.server = self.enterContext(subprocess.Popen(words, stdout=subprocess.PIPE))
        self.addCleanup(self.server.terminate)
        assert self.server.stdout
        self.url = str(json.loads(self.server.stdout.readline())["url"])
        return self.url

    def follow(self, name: str) -> None:
        self.page.get_by_role("link", name=re.compile(f"^{name}")).first.click()

    def expect_runs(self, numbers: str) -> None:
        expect(self.page.locator("#runs td a")).to_have_text(numbers.split())

    def expect_chart(self, text: str) -> None:
        expect(self.page.locator("canvas").first).to_have_attribute("aria-label", text)


class Live(InBrowser):
    def runTest(self) -> None:
        page = self.page
        page.goto(self.serve())
        expect(page.locator("main")).to_contain_text("mlbuild add train")
        write_pipeline()
        expect(page.locator(".node.stale")).to_have_count(2)
        expect(page.locator("dd").first).to_have_text("never built")

        # The step prints and logs a value for each sleep that the test ends.
        Path("train.sh").write_text(
            "echo step,loss > metrics.csv\n"
            "for i in 1 2 3 4; do echo line $i; echo $i,$i >> metrics.csv\n"
            f"sleep 9{os.getpid()}$i || :; done\n"
        )
        self.addCleanup(mlbuild, "cancel", "--all")
        mlbuild(":test", "--detach", "--set", ":train.resources.cpus=all")
        mlbuild(":test", "--detach", "--set", "lr=2")
        expect(page.locator(".node.running")).to_contain_text("step 1 · loss 1")
        expect(page.locator(".node.waiting")).to_contain_text("for //:train")
        expect(page.locator(".build .status")).to_have_text(["running", "queued"])
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel build 2").click()
        expect(page.locator(".build")).to_have_count(1)

        page.locator(".node.running").click()
        expect(page.get_by_role("log")).to_contain_text("line 1")
        self.end_sleep(1)
        expect(page.get_by_role("log")).to_contain_text("line 2")
        self.follow("Overview")
        self.expect_chart("loss: 1 curve, from 1 to 2")
        self.end_sleep(2)
        self.expect_chart("loss: 1 curve, from 1 to 3")
        expect(page.get_by_role("img", name="CPUs in use")).to_be_visible()
        page.get_by_role("button", name="Cancel build 1").click()
        expect(page.locator(".run-head .status")).to_have_text("cancelled")

        # The same address works after a restart.
        address = page.url
        self.server.send_signal(signal.SIGINT)
        self.assertEqual(self.server.wait(), 0)
        expect(page.locator("#top")).to_contain_text("has stopped")
        self.assertTrue(address.startswith(self.serve(urlsplit(address).port or 0)))
        expect(page.locator("#top .status")).to_have_text("live")

    def end_sleep(self, step: int) -> None:
        while True:
            for process in Path("/proc").glob("[0-9]*/cmdline"):
                try:
                    if process.read_bytes() == f"sleep\x009{os.getpid()}{step}\0".encode():
                        return os.kill(int(process.parent.name), signal.SIGTERM)
                except OSError:
                    continue


class Table(InBrowser):
    def runTest(self) -> None:
        page = self.page
        write_pipeline()
        for rate, seed in ("11", "32", "21"):
            mlbuild(":test", "--set", f"lr={rate}", "--set", f"seed={seed}")
        Path("train.sh").write_text(TRAIN + "echo edited\n")
        mlbuild(":test", "--set", "lr=2", "--set", "seed=2")
        page.goto(self.serve())
        self.follow("Runs")
        self.expect_runs("8 7 6 5 4 3 2 1")
        page.get_by_label("Filter by target").select_option("//:test")
        expect(page.locator("#runs tbody tr").first).to_contain_text("v2✎0.2222")
        page.get_by_role("button", name="Sort by accuracy").click()
        self.expect_runs("4 8 6 2")
        page.keyboard.press("Enter")
        self.expect_runs("2 6 8 4")
        page.get_by_label("Search runs").fill("lr>=2 accuracy < 0.3")
        self.expect_runs("6 8")
        page.reload()
        self.expect_runs("6 8")
        page.get_by_label("Search runs").fill("")
        page.get_by_label("Group by").select_option(label="Group by seed")
        expect(page.locator("tr.group b")).to_have_text(["seed 1", "seed 2"])

        page.get_by_role("button", name="Edit the tags and note of run 4").click()
        page.keyboard.type("early 12")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("cannot be a tag")
        self.assertEqual(mlbuild("tag")["runs"], [])
        mlbuild("tag", "4", "meanwhile")
        expect(page.locator(".chip.tag")).to_have_text("meanwhile")
        page.get_by_label("Tags", exact=True).fill("best wide")
        page.get_by_role("textbox", name="Note").fill("--remove it")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".chip.tag")).to_have_text(["best", "meanwhile", "wide"])
        expect(page.locator("dialog")).to_have_count(0)
        self.assertEqual(mlbuild("runs", "--run", "best")["runs"][0]["note"], "--remove it")

        page.get_by_label("Tick all 4 runs").click()
        self.follow("Compare")
        expect(page.locator(".parallel polyline")).to_have_count(4)
        expect(page.locator(".diff .added")).to_have_text("+echo edited")
        expect(page.locator("main")).to_contain_text("the same versions of all packages")
        self.follow("Curves")
        self.expect_chart("loss: 4 curves, from 1.1 to 3.2")
        self.follow("run 3")
        page.get_by_role("button", name="Copy apply command").click()
        self.assertEqual(page.evaluate("navigator.clipboard.readText()"), "mlbuild apply 3")


class Curves(InBrowser):
    def runTest(self) -> None:
        page = self.page
        write_pipeline()
        mlbuild(":train", "--grid", "lr=1,2", "--grid", "seed=1,2,3", "--set", "points=50000", "-j1")
        page.goto(self.serve() + "#/curves")
        self.expect_chart("loss: 2 curves, from 1.1 to 50")
        expect(page.locator(".legend a")).to_have_text(["3 seeds · lr=1", "3 seeds · lr=2"])
        box = page.locator("canvas").bounding_box()
        page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + box["height"] - 26)
        expect(page.locator(".tip")).to_contain_text("1.2 1.1 to 1.3")
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 50)
        page.mouse.up()
        self.expect_chart("loss: 2 curves, from 1.1 to 2.3")
        page.get_by_label("Average seeds").click()
        self.expect_chart("loss: 6 curves, from 1.1 to 2.3")
        page.locator("canvas").press("0")
        self.expect_chart("loss: 6 curves, from 1.1 to 50")

        # Among 20 steps, each has a pixel of its own.
        page.goto(self.url + "#/curves?runs=1&zoom.loss=12335~12355")
        self.expect_chart("loss: 1 curve, from 1.1 to 50")
        page.locator("canvas").hover(position={"x": 52 + (box["width"] - 64) / 2, "y": 10})
        expect(page.locator(".tip")).to_contain_text("50step 12,345")
        page.get_by_label("Smoothing").fill("0.5")
        page.get_by_label("Log scale").click()
        page.locator("canvas").hover(position={"x": 52 + (box["width"] - 64) / 2, "y": 12})
        expect(page.locator(".tip")).to_contain_text("25.56step 12,345")
        page.get_by_label("Across").select_option("time")
        page.locator("canvas").hover()
        expect(page.locator(".tip div")).to_have_text(re.compile(r"^\d+\.\ds$"))


IMAGES = """import numpy, sys, torch
from PIL import Image
from torch.utils.tensorboard import SummaryWriter
with SummaryWriter("out/logs") as log:
    for step in range(7):
        log.add_image("sample", torch.zeros(3, 4, step + 1), step)
for epoch in 2, 10:
    Image.new("L", (epoch, 5)).save(f"out/epoch_{epoch}.png")
open("out/table.csv", "w", encoding="utf-16").write('a;b\\r\\n"x;y";2\\r\\n')
sys.stdout.write("".join(f"\\033[31mline {n}\\033[0m\\n" for n in range(1, 1_000_001)))
"""


class Files(InBrowser):
    def runTest(self) -> None:
        page = self.page
        write_pipeline()
        Path("draw.py").write_text(IMAGES)
        draw = '[draw]\nsrcs = ["draw.py"]\noutputs = { out = "out/" }\ncommand = "python draw.py"\n'
        Path("BUILD.toml").write_text(PIPELINE + draw)
        mlbuild(":draw", "-q")
        mlbuild("model", "register", ":train", "fit")
        mlbuild("model", "alias", "fit@1", "production")
        page.goto(self.serve() + "#/run/1?tab=outputs")
        expect(page.locator("img.preview")).to_have_js_property("naturalWidth", 2)
        expect(page.locator(".images thead th")).to_have_text([""] + [f"step {step}" for step in range(2, 7)])
        expect(page.locator(".images img").last).to_have_js_property("naturalWidth", 7)
        page.get_by_label("Series of images").select_option("out/epoch_#.png")
        expect(page.locator(".images thead th")).to_have_text(["", "step 2", "step 10"])
        page.get_by_role("button", name="table.csv").click()
        expect(page.locator(".file-preview td")).to_have_text(["x;y", "2"])

        Path("draw.py").write_text("# another\n")
        self.follow("Code")
        expect(page.locator("pre.code")).to_contain_text("SummaryWriter")
        self.follow("Environment")
        expect(page.locator("main")).to_contain_text(re.compile(r"torch \d"))

        self.follow("Log")
        log = page.get_by_role("log")
        expect(log.locator(".lines > div").last).to_have_text("1000000line 1000000")
        log.press("Home")
        expect(log.locator(".lines > div").first).to_have_text("1line 1")
        page.get_by_label("Search the log").fill("LINE 77777")
        expect(page.locator(".current")).to_have_text("77777line 77777")
        page.keyboard.press("Enter")
        expect(page.locator(".current")).to_have_text("777770line 777770")
        expect(page.locator(".heading").last).to_contain_text("2 of 11 found")

        self.follow("Models")
        expect(page.locator("summary")).to_contain_text("fit@1production")
        expect(page.locator("dd").first).to_have_text("passes accuracy > 0 · 0.11 · //:test")
        self.follow("run 2")
        self.follow("Lineage")
        self.follow("run 3")
        expect(page.locator(".matrix tbody tr")).to_have_text(["cat9190.0%", "<b>dog3770.0%"])


class Team(InBrowser):
    def runTest(self) -> None:
        page = self.page
        write_pipeline()
        os.environ.update(MLBUILD_REMOTE_CACHE=os.path.abspath("../cache"), MLBUILD_USER="ana")
        Path("train.sh").write_text(TRAIN + "echo from another checkout\n")
        mlbuild(":test")
        shutil.rmtree(".mlbuild")
        shutil.rmtree("mlbuild-out")
        write_pipeline()
        os.environ["MLBUILD_USER"] = "ben"
        mlbuild(":train", "--set", "lr=2")
        page.goto(self.serve())
        self.follow("Runs")
        self.expect_runs("1")
        mlbuild("sync")
        page.get_by_label("Filter by user").select_option("ana")
        self.expect_runs("3 2")
        page.goto(self.url + "#/run/2?tab=log")
        expect(page.get_by_role("log")).to_contain_text("from another checkout")
        self.follow("Code")
        expect(page.locator("pre.code")).to_contain_text("echo from another checkout")
        page.goto(self.url + "#/run/3")
        expect(page.locator(".matrix tbody tr")).to_have_count(2)


class Safety(InBrowser):
    def get(self, path: str, method: str = "GET", **headers: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc)
        self.addCleanup(connection.close)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def runTest(self) -> None:
        page = self.page
        secret = os.environ["MADE_UP"] = "made-up-value-1234"
        Path("a.sh").write_text(
            'mkdir -p out; echo "$1"; echo $MADE_UP | tee out/a.txt; echo x > out/.env\n'
            "echo it is made-up-$((1000 + 234))-key > out/b.txt\n"
            'echo "$1" > "out/<img src=x onerror=alert(1)>.html"\n'
            "echo '<svg xmlns=\"http://www.w3.org/2000/svg\"><script>alert(1)</script></svg>' > out/b.svg\n"
        )
        Path("BUILD.toml").write_text(
            f'[a]\nsrcs = ["a.sh"]\nsecrets = ["MADE_UP"]\noutputs = {{ out = "out/" }}\n'
            f'params = {{ __proto__ = "{MARKUP}" }}\ncommand = "sh a.sh ${{{{params.__proto__}}}}"\n'
        )
        mlbuild(":a")
        mlbuild("note", "1", MARKUP)
        os.environ["MADE_UP_TOKEN"] = "made-up-1234-key"
        start = urlsplit(self.serve()).path
        port = urlsplit(self.url).port

        self.assertEqual(self.get(start + "state", Host="localhost:9")[0], 200)
        for path in ("/", "/state", "/" + "0" * 32 + "/state", start[:-2] + "/state"):
            self.assertEqual(self.get(path)[0], 403)
        for host in ("example.com", "127.0.0.1.example.com", f"localhost.example.com:{port}"):
            self.assertEqual(self.get(start, Host=host)[0], 403)
        for origin in ("null", "http://example.com", "http://127.0.0.1:1"):
            self.assertEqual(self.get(start + "tag?run=1&text=x", "POST", Origin=origin)[0], 403)
        self.assertEqual(self.get(start + "tag?run=1&text=x")[0], 400)
        self.assertEqual(mlbuild("tag")["runs"], [])
        for path in (
            "../BUILD.toml",
            "preview?run=1&file=../BUILD.toml",
            "preview?run=1&file=-1",
            "log?run=9",
        ):
            self.assertIn(self.get(start + path)[0], (400, 403))
        for file in range(6):
            for kind in ("preview", "image"):
                self.assertNotIn(secret, self.get(f"{start}{kind}?run=1&file={file}")[1])
        listening = f"0100007F:{port:04X} 00000000:0000 0A"
        self.assertIn(listening, Path("/proc/net/tcp").read_text())
        with socket.create_server(("127.0.0.1", 0)) as taken:
            refusal = mlbuild("ui", "--port", str(taken.getsockname()[1]), status=1)
        self.assertIn("cannot listen", refusal["error"])

        alerts: list[object] = []
        page.on("dialog", lambda dialog: alerts.append(dialog.dismiss()))
        for view in ("runs", "run/1", "run/1?tab=log"):
            page.goto(f"{self.url}#/{view}")
            expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.get_by_role("log")).to_contain_text("***")
        self.follow("Outputs")
        for name, text in (
            (".html", MARKUP),
            ("a.txt", "hold a secret"),
            (".env", "hold a secret"),
            ("b.txt", "is ***"),
        ):
            page.get_by_role("button", name=name).click()
            expect(page.locator(".file-preview")).to_contain_text(text)
        page.get_by_role("button", name="b.svg").click()
        page.goto(self.url + page.locator("img.preview").get_attribute("src"))
        expect(page.locator("script")).to_have_count(1)
        self.assertEqual(alerts, [])


class Report(InBrowser):
    def runTest(self) -> None:
        page = self.page
        write_pipeline()
        mlbuild(":test", "--grid", "lr=1,2", "--grid", "seed=1,2", "--set", "points=20000", "-j", "1")
        address = Path(mlbuild("report", ":test", "--title", MARKUP)["path"]).as_uri()
        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator(".node .name")).to_have_count(2)
        expect(page.locator(".list td").first).to_have_text("//:test")
        self.follow("Runs")
        expect(page.locator("#runs td a")).to_have_count(4)
        expect(page.locator("button.edit")).to_have_count(0)
        self.follow("Curves")
        self.expect_chart("loss: 2 curves, from 1.1 to 50")
        self.follow("Compare")
        expect(page.locator(".parallel polyline")).to_have_count(4)
        self.follow("run")
        self.follow("Lineage")
        expect(page.locator("summary b")).to_have_text("//:train")
        self.assertEqual(requests, [address])

        shade = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).every(part => part > 127)"
        self.assertTrue(page.evaluate(shade))
        page.emulate_media(color_scheme="dark")
        self.assertFalse(page.evaluate(shade))
        page.set_viewport_size({"width": 390, "height": 800})
        for view, part in (("", ".node"), ("runs", "td"), ("curves", "canvas"), ("compare", ".parallel")):
            page.goto(f"{address}#/{view}")
            expect(page.locator(part).first).to_be_visible()
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), 390)


if __name__ == "__main__":
    unittest.main()
