"""The pretrained models: one record each, fetched once and checked against its hash."""

import hashlib
import logging
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from facesig._files import cache_folder, replacing
from facesig.errors import ModelError, needs_extra
from facesig.networks.sources import Hub, Web, Wheel, is_offline

logger = logging.getLogger(__name__)

_HUB_WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Model:
    """A pretrained model's file: where it comes from, what it must hash to, and how to feed it."""

    name: str
    file: str
    source: Hub | Web
    sha256: str
    licence: str
    preprocessing: str
    mirror: Web | Wheel | None = None  # tried if the source fails

    def find(self) -> Path | None:
        """Give the file if this machine has it. Nothing is downloaded."""
        if own := os.environ.get("FACESIG_MODELS"):
            path = Path(own).expanduser() / self.file
            if path.is_file():
                if not self._is(path.read_bytes()):
                    raise ModelError(
                        f"{path} is damaged or is another model: its sha256 must be "
                        f"{self.sha256}. Get it again from {self.source}"
                    )
                return path
        for path in self._copies():
            with suppress(OSError):
                if self._is(path.read_bytes()):
                    return path
        return None

    def path(self) -> Path:
        """Give the file, downloading it if need be."""
        if found := self.find():
            return found
        folder = download_folder()
        try:
            _keep(self._download(), folder)
        except OSError as error:
            own = os.environ.get("FACESIG_MODELS")
            place = own or f"{folder}, or in a folder that you name in FACESIG_MODELS"
            raise ModelError(
                f"could not download the {self.name} model ({error}). "
                f"Get {self.file} from {self.source} and put it in {place}"
            ) from error
        return folder / self.file

    def _copies(self) -> Iterator[Path]:
        yield download_folder() / self.file
        if isinstance(self.source, Hub):
            yield from self.source.revisions(self.file)

    def _download(self) -> dict[str, bytes]:
        _check_online()
        faults = []
        for source in filter(None, (self.source, self.mirror)):
            logger.info("downloading %s from %s", self.file, source)
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    files = source.fetch(self.file, Path(scratch))
                if self._is(files[self.file]):
                    return files
                faults.append("the file that came has the wrong sha256")
            except (OSError, zipfile.BadZipFile) as error:
                faults.append(str(error))
        raise OSError("; from its mirror: ".join(faults))

    def _is(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


def hub_weights(repository: str) -> Path:
    """Give a public repository's `model.safetensors`, from a cache or else from the hub.

    Its hash is not known, so it is only checked for being a whole file of weights.
    """
    hub = Hub(repository)
    try:
        current = hub.current(_HUB_WEIGHTS)
    except ValueError:
        raise OSError("a repository is named as owner/name") from None
    ours = download_folder() / repository / _HUB_WEIGHTS
    for path in (current, ours):
        if path and path.is_file() and _is_safetensors(path.read_bytes()):
            return path
    _check_online()
    files = hub.fetch(_HUB_WEIGHTS, ours.parent)
    if not _is_safetensors(files[_HUB_WEIGHTS]):
        raise OSError("the reply is no file of weights: it may be a proxy's login page")
    _keep(files, ours.parent)
    return ours


def _is_safetensors(content: bytes) -> bool:
    with needs_extra("faces"):
        import safetensors
    try:
        safetensors.deserialize(content)  # type: ignore[no-untyped-call,unused-ignore]
    except safetensors.SafetensorError:
        return False
    return True


def _check_online() -> None:
    if is_offline():
        raise OSError("HF_HUB_OFFLINE is set")


def _keep(files: dict[str, bytes], folder: Path) -> None:
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)


def download_folder() -> Path:
    """Where downloaded models are kept."""
    return cache_folder() / "models"


# A `generation` names one version of a file, as MediaPipe's own build does.
_GOOGLE = "https://storage.googleapis.com/mediapipe-assets"
_MEDIAPIPE = Wheel(
    "mediapipe==0.10.21",
    (
        "mediapipe/modules/face_landmark/face_landmark.tflite",
        "mediapipe/modules/face_detection/face_detection_short_range.tflite",
    ),
)
# The makers' own repository. It keeps its files in Git LFS, which this host resolves.
_ZOO = (
    "https://media.githubusercontent.com/media/opencv/opencv_zoo/"
    "47534e27c9851bb1128ccc0102f1145e27f23f98/models"
)
YUNET = Model(
    "yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    Hub("opencv/face_detection_yunet"),
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
    "MIT",
    "BGR in 0..255, any multiple of 32 pixels",
    Web(f"{_ZOO}/face_detection_yunet/face_detection_yunet_2023mar_int8bq.onnx"),
)
SFACE = Model(
    "sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    Hub("opencv/face_recognition_sface"),
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    "Apache-2.0",
    "RGB in 0..255, 112 x 112, aligned on five points",
    Web(f"{_ZOO}/face_recognition_sface/face_recognition_sface_2021dec_int8bq.onnx"),
)
MESH = Model(
    "mesh",
    "face_landmark.tflite",
    Web(f"{_GOOGLE}/face_landmark.tflite?generation=1676316347980492"),
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
    "Apache-2.0",
    "RGB in 0..1, 192 x 192, eyes level",
    _MEDIAPIPE,
)
BLAZEFACE = Model(
    "blazeface",
    "face_detection_short_range.tflite",
    Web(f"{_GOOGLE}/face_detection_short_range.tflite?generation=1677044301978921"),
    "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    "Apache-2.0",
    "RGB in -1..1, 128 x 128",
    _MEDIAPIPE,
)
MODELS = {model.name: model for model in (YUNET, SFACE, MESH, BLAZEFACE)}
