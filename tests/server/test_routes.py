"""The six routes, against a real server process."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from codeprojectai.core import CodeProjectAIFace
from deepstack.core import DeepstackFace

import facesig as fs
from cli_runner import run
from facesig.server.service import confidence
from facesig.workflows.cache import SignatureCache
from facesig.workflows.tags import NOBODY
from serving import serving

ADA, BO, STRANGER = 5, 12, 27


@pytest.mark.parametrize("client", [DeepstackFace, CodeProjectAIFace])
def test_a_real_client(server, photo, client):
    door = client(ip="127.0.0.1", port=server.port, timeout=60, min_confidence=0.8)
    assert [one["userid"] for one in door.recognize(photo((ADA, 1)))] == ["unknown"]
    assert door.register("Zoë 李", photo((ADA, 2))) == "face added"
    assert door.get_registered_faces() == ["Zoë 李"]
    both = photo((ADA, 1), (STRANGER, 1))
    known, stranger = sorted(door.recognize(both), key=lambda one: one["x_min"])
    assert (known["userid"], stranger["userid"], stranger["confidence"]) == ("Zoë 李", "unknown", 0)
    assert known["confidence"] >= 0.8
    assert (known["reason"], known["covered"]) == (None, [])
    assert 15 < known["x_min"] < known["x_max"] < 120
    assert sorted(one["x_min"] for one in door.detect(both)) == [known["x_min"], stranger["x_min"]]
    assert door.recognize(photo()) == door.detect(photo()) == []


def test_min_confidence_is_never_laxer_than_the_rule(server, photo):
    server.post("/register", photo((ADA, 2)), userid="Ada")
    assert server.names(photo((STRANGER, 1)), min_confidence=0) == ["unknown"]
    (plain,) = server.post("/recognize/", photo((ADA, 1)), min_confidence="")[1]["predictions"]
    assert server.names(photo((ADA, 1)), min_confidence=plain["confidence"]) == ["Ada"]
    assert server.names(photo((ADA, 1)), min_confidence=plain["confidence"] + 0.001) == ["unknown"]
    assert server.post("/", photo((ADA, 1)), min_confidence=1)[1]["predictions"] == []


def test_the_confidence_rises_with_the_margin_and_keeps_clear_of_the_cut_offs():
    margins = np.linspace(-3, 3, 601)
    matches, others = ([confidence(m, match=match) for m in margins] for match in (True, False))
    assert (matches[0], matches[-1], others[0]) == (0.8, 1, 0)
    assert matches == sorted(matches) and others == sorted(others) and others[-1] < 0.45


def test_match(server, photo):
    assert server.post("/match", photo((ADA, 1)), photo((ADA, 2)))[1]["similarity"] >= 0.8
    assert server.post("/match", photo((ADA, 1)), photo((BO, 1)))[1]["similarity"] < 0.45
    assert (
        server.post("/match", photo((ADA, 1)), photo())[1]["error"] == "photo 2: no face was found"
    )


def test_register_adds_each_photo_once_and_says_what_it_skips(server, photo):
    with ThreadPoolExecutor(4) as clients:
        sent = [
            clients.submit(server.post, "/register", photo((ADA, 1)), userid="Ada")
            for _ in range(4)
        ]
    messages = sorted(job.result()[1]["message"] for job in sent)
    assert messages == ["face added", *["face already added"] * 3]
    _, reply = server.post("/register", photo((ADA, 2)), photo(), photo((BO, 1)), userid="Ada")
    assert [one["status"] for one in reply["photos"]] == ["added", "skipped", "skipped"]
    assert "photo 3 skipped: it matches none of Ada's" in reply["message"]
    assert fs.Gallery.open(server.gallery).labels.tolist() == ["Ada", "Ada"]


@pytest.mark.parametrize(
    ("route", "images", "fields", "cause"),
    [
        ("/recognize", [], {}, "one file as the field image"),
        ("/recognize", [b""], {}, "empty"),
        ("/recognize", [b"text"], {}, "not a photo"),
        ("/recognize", [[]], {"min_confidence": "nan"}, "from 0 to 1"),
        ("", [[]], {"min_confidence": "80"}, "from 0 to 1"),
        ("/register", [], {"userid": "Ada"}, "no image"),
        ("/register", [[]], {"userid": "Ada"}, "no face was found"),
        ("/register", [[(ADA, 1), (BO, 1)]], {"userid": "Ada"}, "none is clearly the main one"),
        ("/register", [[(ADA, 1)]], {"userid": " "}, "userid is missing"),
        ("/register", [[(ADA, 1)]], {"userid": "Unknown"}, "reserved"),
        ("/register", [[(ADA, 1)]], {"userid": "nobody"}, "reserved"),
        ("/register", [[(ADA, 1)]], {"userid": NOBODY}, "reserved"),
        ("/register", [[(ADA, 1)]], {"userid": "A\x1b[2J"}, "control character"),
        ("/register", [[(ADA, 1)]], {"userid": "A" * 201}, "limit of 200"),
        ("/register", [b"x"] * 33, {"userid": "Ada"}, "32"),
        ("/delete", [], {}, "userid is missing"),
        ("/match", [[]], {}, "two image files"),
    ],
)
def test_bad_input_gets_its_cause_and_changes_nothing(server, photo, route, images, fields, cause):
    files = [one if isinstance(one, bytes) else photo(*one) for one in images]
    status, reply = server.post(route, *files, **fields)
    assert status == 400
    assert cause in reply["error"]
    assert server.post("/list")[1]["faces"] == []


@pytest.mark.parametrize(
    "kind", ["multipart/form-data", "multipart/form-data; boundary=b", "application/json", ""]
)
def test_a_body_that_is_no_form_is_refused(server, kind):
    url = f"{server.url}/v1/vision/face/list"
    reply = requests.post(url, b"{}", headers={"Content-Type": kind}, timeout=60)
    assert (reply.status_code, reply.json()["success"]) == (400, False)


@pytest.mark.parametrize(
    ("label", "shown"), [(NOBODY, "unknown"), (None, "unknown"), ("unknown", "unknown"), (7, "7")]
)
def test_only_a_person_s_label_is_a_name(server, photo, label, shown):
    server.post("/register", photo((ADA, 2)), userid="Ada")
    with fs.Gallery.open(server.gallery) as gallery:
        gallery.relabel(gallery.ids, [label])
    _, reply = server.post("/recognize", photo((ADA, 1)))
    (face,) = reply["predictions"]
    assert (face["userid"], face["confidence"] > 0) == (shown, label == 7)
    assert server.post("/list")[1]["faces"] == ([] if label in (NOBODY, None) else [shown])


def test_commands_change_the_served_gallery_and_delete_erases_as_forget_does(
    server, photo, tmp_path, monkeypatch
):
    monkeypatch.setenv("FACESIG_CACHE", str(server.gallery.parent / "cache"))
    (tmp_path / "a.jpg").write_bytes(photo((ADA, 2)))
    assert run("enroll", server.gallery, tmp_path / "a.jpg", "--name", "Ada").code == 0
    assert run("rename", server.gallery, "Ada", "Lovelace").code == 0
    assert server.names(photo((ADA, 1))) == ["Lovelace"]
    assert list(SignatureCache().scan())
    assert [server.post("/delete", userid="Lovelace")[1]["removed"] for _ in range(2)] == [1, 0]
    assert server.names(photo((ADA, 1))) == ["unknown"]
    assert not list(SignatureCache().scan())
    assert not any(b"Lovelace" in file.read_bytes() for file in server.gallery.rglob("*.*"))


def test_many_clients_each_get_their_own_answer(server, photo):
    people = {"Ada": ADA, "Bo": BO, "unknown": STRANGER}
    for name in ("Ada", "Bo"):
        server.post("/register", photo((people[name], 2)), userid=name)
    with ThreadPoolExecutor(24) as clients:
        named = clients.map(server.names, [photo((who, 1)) for who in people.values()] * 8)
    assert list(named) == [[name] for name in people] * 8


def test_a_registration_survives_a_kill_and_no_name_is_logged_nor_face_cached(photo, tmp_path):
    with serving(tmp_path / "new.gallery") as server:
        for name, shown in (("Ada", (ADA, 1)), ("Ada", (BO, 1)), ("Lovelace", (ADA, 2))):
            assert server.post("/register", photo(shown), userid=name)[0] == 200
        server.names(photo((STRANGER, 1)))
        server.end(signal.SIGKILL)
    assert len(server.log.splitlines()) == 1
    assert fs.Gallery.open(server.gallery).labels.tolist() == ["Ada", "Ada", "Lovelace"]
    assert not (tmp_path / "cache").exists()


def test_schemathesis_finds_no_failure_and_no_undocumented_reply(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    words = [
        f"{server.url}/openapi.json",
        "--checks",
        checks,
        "--max-examples",
        "15",
        "--seed",
        "0",
    ]
    words += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 7" in done.stdout


def test_the_page_registers_a_photo_with_no_outside_host(server, photo, browser):
    with browser.new_context() as context:
        tab, asked = context.new_page(), []
        tab.on("request", lambda sent: asked.append(sent.url))
        tab.goto(f"{server.url}/docs")
        form = tab.locator("form[action$=register]")
        form.get_by_label("userid").fill("Zoë")
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo((ADA, 1))}
        form.get_by_label("image").set_input_files(file)
        form.get_by_role("button", name="Send").click()
        tab.wait_for_url("**/register")
    assert all(url.startswith(server.url) for url in asked)
    assert server.post("/list")[1]["faces"] == ["Zoë"]
