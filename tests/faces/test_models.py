import hashlib
import zipfile
from dataclasses import dataclass, replace

import pytest

from facesig.errors import ModelError
from facesig.faces.models import Hub, Model, Wheel, download_folder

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


def test_any_failure_of_the_hub_is_reported_in_one_line(model, monkeypatch):
    def refuse(repository, file, cache_dir):
        raise RuntimeError("403 Forbidden\nand much more")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(ModelError, match=r"\(403 Forbidden\).*huggingface.co/some/toy"):
        replace(model, source=Hub("some/toy")).path()


def test_a_wheel_comes_from_wherever_pip_is_set_to_look(model, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "toy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy/data/toy.onnx", CONTENT)
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    source = Wheel("toy==1", ("toy/data/toy.onnx",))
    assert replace(model, source=source).path().read_bytes() == CONTENT
