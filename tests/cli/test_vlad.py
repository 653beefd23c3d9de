"""The vlad recipe from the command line, with the boosting extra alone."""

import json

import pytest

from child import run_code
from cli_runner import run
from textured import write_people

JOURNEY = """
    import json, os, sys

    ABSENT = {"torch", "huggingface_hub", "safetensors", "matplotlib"}

    class Absent:
        def find_spec(self, name, path=None, target=None):
            if name in ABSENT:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    sys.meta_path.insert(0, Absent())

    def forbid(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo") or (
            event == "subprocess.Popen" and "pip" in map(str, arguments[1])
        ):
            raise SystemExit(f"it tried to download: {event}")

    sys.addaudithook(forbid)
    os.environ["FACESIG_MODELS"] = os.path.abspath("no-models")

    from pathlib import Path
    from PIL import Image
    from cli_runner import run
    from textured import write_people

    def rows(line):
        result = run(*line.split(), "--format", "json")
        assert result.code == 0, (line, result.err)
        return result.rows

    write_people(Path("people"), range(3), range(4))
    write_people(Path("new"), [1, 8], [7])
    Image.new("L", (90, 90), 7).save("people/p0/blank.png")
    Image.new("L", (90, 90), 7).save("new/z.png")
    said = {"train": rows("train vlad people --out vlad --words 8 --denoise --whole-image")}
    rows("enroll g people --recipe vlad/")
    rows("train matcher g --matcher xgboost --out trees")
    said["identify"] = [
        rows("identify people new --recipe vlad/"),
        rows("identify g new --matcher trees"),
        rows("identify g new --matcher lightgbm"),
    ]
    said["evaluate"] = rows("evaluate folder people --recipe vlad --matcher xgboost --size 50")
    print(json.dumps(said))
"""


def test_it_runs_without_torch_or_a_download():
    said = json.loads(run_code(JOURNEY, env={"OMP_NUM_THREADS": "1"}).stdout)
    assert said["train"][0]["left_out"] == 1
    for known, stranger, blank in said["identify"]:
        assert (known["label"], stranger["status"], blank["label"]) == ("p1", "unknown", None)
        assert "no keypoint" in blank.values()
    (result,) = said["evaluate"]
    assert result["failures"] == [{"image": "p0/blank.png", "reason": "no keypoint"}]
    assert result["rank1"] > 0.8 and result["method"] == "vlad(size=50) xgboost"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate folder . --size 100", "--recipe vlad"),
        ("evaluate folder . --recipe vlad --crop --no-detect", "can't be used"),
        ("evaluate folder . --recipe vlad --matcher forest", "no matcher 'forest'"),
        ("evaluate lfw . --by-time", "is for folder"),
        ("identify . . --recipe vlad", "facesig train vlad"),
    ],
)
def test_wrong_usage_is_explained(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(write_people(tmp_path, range(2), range(2)))
    result = run(*words.split())
    assert result.code == 2 and message in " ".join(result.err.replace("│", " ").split())
