import hashlib
import zipfile
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from facesig.errors import ModelError
from facesig.networks.models import Hub, Model, Web, Wheel, download_folder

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


HUB_FILE, MIRRORED = "/some/toy/resolve/main/toy.onnx", "/zoo/toy.onnx"


@pytest.fixture
def server(model, tmp_path, monkeypatch):
    """A local hub and mirror, for a user who is logged in to the hub."""
    files, requests = {HUB_FILE: CONTENT, MIRRORED: CONTENT}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, dict(self.headers)))
            answer = files.get(self.path)
            if answer is None:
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
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        settings = {"HF_ENDPOINT": url, "HF_HOME": tmp_path, "HF_TOKEN": "secret", "no_proxy": "*"}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        served = replace(model, source=Hub("some/toy"), mirror=Web(f"{url}/zoo"))
        yield SimpleNamespace(files=files, requests=requests, model=served)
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


def test_an_offline_hub_is_not_asked(server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert server.model.path().read_bytes() == CONTENT
    assert [path for path, _ in server.requests] == [MIRRORED]


def test_a_file_in_the_users_hub_cache_is_used(server, tmp_path):
    for revision, content in {"0" * 40: b"older", "1" * 40: CONTENT}.items():
        path = tmp_path / "hub/models--some--toy/snapshots" / revision / "toy.onnx"
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    assert (server.model.find(), server.model.path(), server.requests) == (path, path, [])
    hub = pytest.importorskip("huggingface_hub")  # this is indeed where its client looks
    assert hub.try_to_load_from_cache("some/toy", "toy.onnx", tmp_path / "hub", "1" * 40) == str(
        path
    )


def test_a_file_without_a_known_hash_is_kept_only_if_whole(server):
    hub = server.model.source
    server.files[HUB_FILE] = "cut short"
    with pytest.raises(OSError, match="broke off"):
        hub.path("toy.onnx")
    server.files[HUB_FILE] = CONTENT
    assert hub.path("toy.onnx").read_bytes() == hub.path("toy.onnx").read_bytes() == CONTENT
    assert len(server.requests) == 2
    with pytest.raises(OSError, match="owner/name"):
        Hub("../toy").path("toy.onnx")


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
    assert replace(model, source=source).path().read_bytes() == CONTENT
