import hashlib
import os
import zipfile
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from child import run_code
from facesig.errors import ModelError
from facesig.networks import sources
from facesig.networks.models import BLAZEFACE, MESH, Model, download_folder, hub_weights
from facesig.networks.sources import Hub, Web, Wheel

CONTENT = b"weights"


@dataclass
class Source:
    content: bytes | None = CONTENT
    calls: int = 0

    def fetch(self, file, scratch):
        self.calls += 1
        if self.content is None:
            raise OSError("no route")
        return {file: self.content}

    def __str__(self):
        return "the shop"


@pytest.fixture
def model(monkeypatch):
    monkeypatch.delenv("FACESIG_MODELS", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    return Model("toy", "toy.onnx", Source(), hashlib.sha256(CONTENT).hexdigest(), "MIT", "")


def test_a_model_downloads_once_and_again_if_it_rots(model):
    assert model.find() is None
    assert model.path().read_bytes() == model.path().read_bytes() == CONTENT
    assert model.source.calls == 1
    model.path().write_bytes(b"wei")
    assert model.path().read_bytes() == CONTENT


def test_a_wrong_download_is_not_kept(model):
    with pytest.raises(ModelError, match="wrong sha256"):
        replace(model, source=Source(b"other")).path()
    assert not (download_folder() / model.file).exists()


def test_the_users_folder_comes_first_and_is_checked(model, tmp_path, monkeypatch):
    monkeypatch.setenv("FACESIG_MODELS", str(tmp_path))
    (tmp_path / model.file).write_bytes(CONTENT)
    assert (model.path(), model.source.calls) == (tmp_path / model.file, 0)
    (tmp_path / model.file).write_bytes(b"version https://git-lfs")
    with pytest.raises(ModelError, match="damaged or is another model"):
        model.path()


def test_the_message_says_which_file_to_put_where(model, tmp_path, monkeypatch):
    model = replace(model, source=Source(None))
    with pytest.raises(ModelError, match=r"no route.*toy.onnx from the shop.*FACESIG_MODELS"):
        model.path()
    monkeypatch.setenv("FACESIG_MODELS", str(tmp_path))
    with pytest.raises(ModelError) as caught:
        model.path()
    assert str(caught.value).endswith(f"put it in {tmp_path}")


HUB_FILE, MIRRORED = "/some/toy/resolve/main/toy.onnx", "/zoo/toy.onnx?generation=1"
WEIGHTS_FILE = "/some/toy/resolve/main/model.safetensors"
WEIGHTS = safetensors.numpy.save({"weight": np.ones(3)})


@pytest.fixture
def server(model, tmp_path, monkeypatch):
    """A local hub and mirror, for a user who is logged in to the hub."""
    files, requests = {HUB_FILE: CONTENT, MIRRORED: CONTENT}, []
    waits = []
    monkeypatch.setattr(sources, "time", SimpleNamespace(sleep=waits.append))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, dict(self.headers)))
            answer = files.get(self.path)
            answer = answer.pop(0) if isinstance(answer, list) else answer
            if isinstance(answer, tuple):
                self.wfile.write(b"HTTP/1.0 %d No\r\nRetry-After: %s\r\n\r\n" % answer)
            elif answer is None:
                self.send_error(403)
            elif answer == "cut short":
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 7\r\n\r\nwei")
            elif answer == "garbage":
                self.wfile.write(b"this is not HTTP\r\n")
            else:
                self.send_response(302 if isinstance(answer, str) else 200)
                self.send_header("Location", answer if isinstance(answer, str) else "")
                self.end_headers()
                self.wfile.write(b"" if isinstance(answer, str) else answer)

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{listener.server_port}"
        # The hub's client reads its variables once, at import.
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_TOKEN", "secret")
        monkeypatch.setenv("no_proxy", "*")
        served = replace(model, source=Hub("some/toy"), mirror=Web(url + MIRRORED))
        yield SimpleNamespace(files=files, requests=requests, model=served, waits=waits, url=url)
        listener.shutdown()


def test_the_hub_is_sent_nothing_but_the_request(server):
    server.files |= {HUB_FILE: "/storage", "/storage": CONTENT}
    assert server.model.path().read_bytes() == CONTENT
    assert [path for path, _ in server.requests] == [HUB_FILE, "/storage"]
    for _, headers in server.requests:
        assert set(headers) == {"Host", "User-Agent", "Accept-Encoding", "Connection"}
        assert headers["User-Agent"] == "facesig"


@pytest.mark.parametrize("answer", [None, CONTENT[:3], "garbage"])
def test_the_mirror_serves_when_the_hub_fails(server, answer):
    server.files[HUB_FILE] = answer
    assert server.model.path().read_bytes() == CONTENT
    assert [path for path, _ in server.requests] == [HUB_FILE, MIRRORED]


def test_when_both_fail_each_cause_is_given(server):
    server.files |= {HUB_FILE: None, MIRRORED: b"other"}
    with pytest.raises(ModelError, match=r"403.*mirror: .*wrong sha256.*huggingface.co/some/toy"):
        server.model.path()
    assert server.model.find() is None


def test_a_busy_server_is_asked_again_a_few_times(server):
    server.files[HUB_FILE] = [(429, b"7"), (503, b""), CONTENT]
    assert server.model.path().read_bytes() == CONTENT
    assert ([path for path, _ in server.requests], server.waits) == ([HUB_FILE] * 3, [7, 2])


@pytest.mark.parametrize(("answer", "tries"), [((500, b""), 4), ((429, b"3600"), 1)])
def test_a_server_that_stays_busy_is_given_up_on(server, answer, tries):
    server.files[HUB_FILE] = answer
    assert server.model.path().read_bytes() == CONTENT
    assert [path for path, _ in server.requests] == [HUB_FILE] * tries + [MIRRORED]


def test_the_hubs_variables_are_heeded_and_offline_nothing_is_asked(server, tmp_path):
    code = """
        import sys
        from facesig.networks.models import Hub, Model, Web
        try:
            Model("toy", "toy.onnx", Hub("some/toy"), "0", "", "", Web(sys.argv[1])).path()
        except Exception as error:
            print(error)
    """
    for offline, asked in (("1", []), ("0", [HUB_FILE, MIRRORED])):
        settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": offline}
        done = run_code(code, server.url + MIRRORED, env=settings)
        assert [path for path, _ in server.requests] == asked
        assert ("HF_HUB_OFFLINE is set" in done.stdout) == (not asked)


def in_hub_cache(tmp_path, revision, file, content):
    path = tmp_path / "hub/models--some--toy/snapshots" / (revision * 40) / file
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    return path


def test_a_file_with_the_right_hash_is_taken_from_any_revision_in_the_hub_cache(server, tmp_path):
    in_hub_cache(tmp_path, "0", "toy.onnx", b"older")
    path = in_hub_cache(tmp_path, "1", "toy.onnx", CONTENT)
    assert (server.model.find(), server.model.path(), server.requests) == (path, path, [])


def test_weights_are_those_of_the_main_branch_and_not_the_newest(server, tmp_path):
    main, _ = (in_hub_cache(tmp_path, revision, "model.safetensors", WEIGHTS) for revision in "01")
    os.utime(main, (0, 0))
    (refs := main.parents[2] / "refs").mkdir()
    (refs / "main").write_text(main.parent.name)
    assert (hub_weights("some/toy"), server.requests) == (main, [])


def test_a_reply_is_kept_only_if_it_is_a_whole_file_of_weights(server):
    for answer, cause in (("cut short", "broke off"), (b"<html>Log in</html>", "login page")):
        server.files[WEIGHTS_FILE] = answer
        with pytest.raises(OSError, match=cause):
            hub_weights("some/toy")
    server.files[WEIGHTS_FILE] = WEIGHTS
    assert hub_weights("some/toy").read_bytes() == hub_weights("some/toy").read_bytes() == WEIGHTS
    assert len(server.requests) == 3
    hub_weights("some/toy").write_bytes(b"<html>Log in</html>")  # as 0.2.0 would have kept it
    assert hub_weights("some/toy").read_bytes() == WEIGHTS
    for name in ("../toy", "/toy", "a/b/c"):
        with pytest.raises(OSError, match="owner/name"):
            hub_weights(name)


@pytest.mark.parametrize("model", [MESH, BLAZEFACE], ids=lambda model: model.name)
def test_googles_files_are_pinned_and_its_wheel_is_their_mirror(model):
    assert f"/{model.file}?generation=" in model.source.url
    assert any(member.endswith(f"/{model.file}") for member in model.mirror.members)


def test_a_wheel_comes_from_wherever_pip_is_set_to_look(model, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "toy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy/data/toy.onnx", CONTENT)
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pip.py").write_text("raise SystemExit('a stray pip.py was run')")
    source = Wheel("toy==1", ("toy/data/toy.onnx",))
    assert replace(model, source=Source(None), mirror=source).path().read_bytes() == CONTENT
