"""Makes samples, and holds exported models to torch_predict's answers, for export_test.cpp.

exported.py FUNCTION [ARGUMENT...] runs in the test's workspace. The model NAME is in NAME-1-mlflow, and
torch_predict's answers are those of the target NAME_predict.
"""

import base64
import json
import random
import socket
import struct
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

UNTIDY_ROWS = """\
ZONE,Unit_Price,weight,day,city,id
02134,"$1,234.50","1,5",31.01.2024,  ZÜRICH. ,1
10001,(5),"1.234,5",01.02.2024,zu\u0308rich,2
60601.0,12%,-999,3 Feb 2024,St\u2019 \u00a0Ives,3
99999,5-,N/A,"Feb 3, 2024 1:05 PM",Atlantis,4
,,,,,5
02134,\uff11\uff12,2 €,2024-01-31T10:00:00.5+02:00,A,6
10001,1e1,"3,25",?,a,7
10001,'7,4,2024/3/1 23:59Z,null,8
"""


def make_tables() -> None:
    chance = random.Random(0)
    lines = ["id,unit price,weight,day,zone,city,size,cost"]
    for row in range(340):
        price, weight = chance.uniform(0, 900), chance.uniform(0, 900)
        day = f"2024-{chance.randint(1, 4):02}-{chance.randint(1, 28):02}"
        zone = chance.choice(["02134", "10001", "60601", ""])
        city = chance.choice(["Zürich", "St' Ives", "A", "a", ""] + ["Unseen"] * (row >= 300))
        cost = price + weight + 200 * (zone == "02134") + 40 * len(city)
        size = ["small", '"mid, größer 🙂"', "large"][(cost > 900) + (cost > 1300)]
        weighed = chance.choice([f"{weight:.2f}"] * 5 + ["", "-999"])
        lines.append(f"{row},{price:.2f},{weighed},{day},{zone},{city},{size},{cost:.2f}")
    Path("train.csv").write_text("\n".join(lines[:301]), encoding="utf-8")
    Path("new.csv").write_text("\n".join(lines[:1] + lines[301:]), encoding="utf-8")
    Path("untidy.csv").write_text(UNTIDY_ROWS, encoding="utf-8")
    Path("open.csv").write_text('unit price,weight,day,zone,city\n"1,234",5,01/02/2024,10001,A\n')


def make_spellings() -> None:
    kinds = ["CO", "Co", "NA", "", "Чай", "οδος", "İzmir", "Д", "д", "Maße", "2.1", "2.10", "Inc", "Inc."]
    rows = [
        f"{kinds[row % 14]},19{row % 50 + 10}-0{row % 9 + 1},{'+-'[row % 14 % 3 > 0]}" for row in range(200)
    ]
    Path("train.csv").write_text("\n".join(["Вид,month,sign", *rows]), encoding="utf-8")
    others = ["co", "na", "ЧАЙ", "Чаи\u0306", "ΟΔΟΣ", "izmir", "MASSE", "MAßE", "2.100", "2.1."]
    rows = [f"{kind},{month}" for kind in kinds + others for month in ("1949-01", "Feb 1950")]
    Path("new.csv").write_text("\n".join(["ВИД,month", *rows]), encoding="utf-8")


def make_images() -> None:
    chance = np.random.default_rng(0)

    def picture(width: int, height: int, tint: int) -> Any:
        blobs = chance.integers(0, 200, (5, 5, 3), dtype=np.uint8)
        blobs[..., tint] += 50
        return Image.fromarray(blobs).resize((width, height))

    for tint, name in enumerate(["red", "green", "blue"]):
        Path("photos", name).mkdir(parents=True)
        for number in range(8):
            picture(40, 40, tint).save(f"photos/{name}/{number}.png")
    Path("new").mkdir()
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(61, 47, orientation % 3).save(f"new/turned{orientation}.jpg", exif=exif)
    picture(701, 533, 0).save("new/large.jpg", progressive=True)
    picture(50, 60, 1).convert("CMYK").save("new/inks.jpg")
    picture(50, 60, 1).convert("L").save("new/grey.jpg")
    picture(11, 17, 2).save("new/plain1.png")
    picture(90, 45, 0).save("new/plain2.png")
    picture(40, 40, 2).convert("P").save("new/palette.png", transparency=0)
    clear = picture(45, 40, 1)
    clear.putalpha(picture(45, 40, 0).convert("L"))
    clear.save("new/clear.png")
    Image.fromarray(np.asarray(picture(40, 44, 0))[..., 0].astype(np.uint16) * 251).save("new/deep.png")
    digits = chance.integers(0, 256, (40, 32, 32), dtype=np.uint8)
    Path("digits.idx").write_bytes(struct.pack(">4I", 0x803, *digits.shape) + digits.tobytes())


def load(name: str) -> Any:
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(f"{name}-1-mlflow")


def read_csv(path: str, **options: Any) -> Any:
    import pandas as pd

    return pd.read_csv(path, **options)


def expected(target: str) -> Any:
    return read_csv(f"mlbuild-out/{target}/predictions.csv", index_col=0)


def compare(answers: Any, wanted: Any) -> None:
    assert list(answers.columns) == list(wanted.columns), answers.columns
    numbers = wanted.select_dtypes("number")
    if "prediction" not in numbers:
        assert list(answers["prediction"]) == list(wanted["prediction"])
    np.testing.assert_allclose(answers[numbers.columns], numbers, rtol=1e-4, atol=1e-6)
    # A model that says the same of every sample would hide any fault in preparing them.
    assert len(numbers) <= 2 or (numbers.max() / numbers.min()).max() > 1.01, numbers


@contextmanager
def refusal(words: str) -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing was refused with: {words}")


def check_tables(*names: str) -> None:
    for name in names:
        model, wanted, rows = load(name), expected(f"{name}_predict"), read_csv("new.csv")
        assert rows["weight"].isna().any() and "Unseen" in set(rows["city"])
        compare(model.predict(rows), wanted)
        compare(model.predict(rows.convert_dtypes()), wanted)
        compare(model.predict(rows.to_dict("records")), wanted)
        compare(model.predict(rows.to_dict("records")[0]), wanted[:1])
        compare(model.predict(read_csv("new.csv", parse_dates=["day"])), wanted)
        assert list(model.predict(rows[5:7]).index) == [5, 6]
        assert model.predict(rows[:0]).shape == (0, wanted.shape[1])
        untidy = read_csv("untidy.csv", dtype=str, keep_default_na=False)
        compare(model.predict(untidy), expected(f"{name}_untidy"))
        decided = {"decimal": ",", "date_order": "day_first"}
        compare(model.predict(read_csv("open.csv"), params=decided), expected(f"{name}_open"))

        with refusal("set the param date_order"):
            model.predict(read_csv("open.csv"))
        with refusal('the column "city" of the training data is absent'):
            model.predict(rows.drop(columns="city"))
        with refusal('column "colour" was not in the training data'):
            model.predict(rows.assign(colour="red"))
        with refusal('row 1, column "weight": "heavy" is not a number'):
            model.predict(rows.assign(weight="heavy"))
        print(name, len(wanted), json.dumps(model.metadata.metadata, sort_keys=True))
    assert "torch" not in sys.modules


def check_spellings(*names: str) -> None:
    for name in names:
        rows = read_csv("new.csv", dtype=str, keep_default_na=False)
        compare(load(name).predict(rows), expected(f"{name}_predict"))
    with refusal('could be "" or "NA"'):
        load("apart").predict(read_csv("new.csv"))
    with refusal('could be "2.1" or "2.10"'):
        load("apart").predict({"Вид": 2.1, "month": "1949-01"})


def check_images(*names: str) -> None:
    import pandas as pd

    for name in names:
        model, wanted = load(name), expected(f"{name}_predict")
        files = [Path("new", file).read_bytes() for file in wanted.index]
        compare(model.predict(files), wanted)
        compare(model.predict(pd.DataFrame({"image": [base64.b64encode(f).decode() for f in files]})), wanted)
        plain = wanted.loc[["plain1.png", "plain2.png"]]
        arrays = [np.asarray(Image.open(Path("new", file))) for file in plain.index]
        compare(pd.concat([model.predict(array[None]) for array in arrays]), plain)
        compare(model.predict([array.transpose(2, 0, 1) for array in arrays]), plain)
        if Path(f"mlbuild-out/{name}_digits").exists():
            digits = np.fromfile("digits.idx", np.uint8, offset=16).reshape(-1, 32, 32)
            compare(model.predict(digits), expected(f"{name}_digits"))
            compare(model.predict(digits[:, None]), expected(f"{name}_digits"))
            print(name, len(digits), "arrays")

        with refusal("image 2: it is broken"):
            model.predict([files[0], files[0][:200]])
        with refusal("whole numbers from 0 to 255"):
            model.predict(arrays[0][None] / 255)
        with refusal("base64"):
            model.predict(["new/plain1.png"])
        print(name, len(wanted), "files")


def print_free_port() -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        print(probe.getsockname()[1], end="")


def post(port: str, body: bytes, content_type: str = "application/json") -> Any:
    import pandas as pd

    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": content_type}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
        return pd.DataFrame(json.load(answer)["predictions"])


def check_server(name: str, port: str) -> None:
    wanted, rows = expected(f"{name}_predict"), read_csv("new.csv")
    compare(post(port, Path("new.csv").read_bytes(), "text/csv"), wanted)
    for key, form in ("dataframe_split", "split"), ("dataframe_records", "records"):
        compare(post(port, json.dumps({key: json.loads(rows.to_json(orient=form))}).encode()), wanted)
    try:
        post(port, b'{"dataframe_records": [{"weight": 1}]}')
    except urllib.error.HTTPError as error:
        print(error.code, json.load(error)["message"])
    print(name, len(wanted), "rows")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
