"""One graph gives one answer on every runtime, from any thread or child, and tells nobody."""

import os

import cv2
import numpy as np
import pytest

from child import run_code
from facesig import Extractor, Matcher
from facesig.networks.engines import runner
from facesig.networks.engines.onnx_runtime import onnx_runtime
from facesig.networks.graphs.graph import Builder
from facesig.networks.models import BLAZEFACE, MESH, YUNET
from facesig.recipes.sface import heads

needs_onnx_runtime = pytest.mark.skipif(not onnx_runtime(), reason="it has no wheel here")


@pytest.mark.parametrize("on_torch", [False, True])
@pytest.mark.parametrize(
    ("model", "shape", "top"),
    [(YUNET, (96, 160), 255), (MESH, (192, 192), 1), (BLAZEFACE, (128, 128), 1)],
    ids=lambda value: getattr(value, "name", ""),
)
def test_the_pretrained_models_give_what_opencv_does(rng, monkeypatch, model, shape, top, on_torch):
    if on_torch:
        monkeypatch.setattr(runner, "onnx_runtime", lambda: None)
    pixels = top * rng.random((*shape, 3), np.float32)
    theirs = cv2.dnn.readNet(str(model.path()))
    theirs.setInput(runner.channels_first(pixels[None]))
    names = ["bbox_8", "kps_16", "cls_32"] if model is YUNET else []
    expected = theirs.forward(names or theirs.getUnconnectedOutLayersNames())
    graph = runner.pretrained_graph(model)
    network = runner.load_network(graph.between(graph.inputs, names or graph.outputs))
    found = network(runner.channels_first(pixels[None]))
    for a, b in zip(sorted(found, key=np.size), sorted(expected, key=np.size), strict=True):
        np.testing.assert_allclose(a.ravel(), b.ravel(), atol=2e-3)


def test_exact_votes_give_their_own_turn_and_shift(rng):
    turn, shift, cells = 1.1 * np.exp(0.2j), 3 - 5j, [1, 1j] @ heads.CELL_PLACES
    moves = (turn * cells + shift - cells) / 8
    votes = np.float32([moves.real, moves.imag, rng.normal(size=196)]).reshape(1, 3, 14, 14)
    add = Builder()
    graph = add.graph(["votes"], heads.voted_similarity(add, "votes")[1:])
    found = [complex(*pair[0]) for pair in runner.load_network(graph)(votes)]
    np.testing.assert_allclose(found, [turn, shift], rtol=5e-3)


@needs_onnx_runtime
def test_a_run_loads_no_torch_opens_no_connection_and_leaves_no_identifier(data, tmp_path):
    code = """
        import os, sys
        from pathlib import Path
        os.environ.pop("ORT_DISABLE_TELEMETRY", None)

        class Watch:
            def find_spec(name, path=None, target=None):
                assert name not in ("torch", "onnx.checker"), name
                if name == "onnxruntime":  # its own sockets are beyond the hook below
                    assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"

        sockets = []
        sys.meta_path.insert(0, Watch)
        sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
        import facesig
        photos = facesig.Extractor(device="cpu").extract_many(sys.argv[1:], limit=1)
        assert [bool(photo.faces[0].covered) for photo in photos] == [False, True]
        held = [str(file.resolve()) for file in Path("/proc/self/fd").glob("*")]
        assert "onnxruntime" in sys.modules and not sockets + [x for x in held if "socket:" in x]
    """
    photos = data / "orl/s1/1.pgm", data / "mfr2/AdrianDunbar/AdrianDunbar_0001.png"
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    run_code(code, *photos, env=home if os.environ.get("FACESIG_MODELS") else {})
    assert not list(tmp_path.iterdir())


def test_without_onnx_runtime_torch_gives_the_same_signature(data, monkeypatch):
    monkeypatch.setenv("FACESIG_PRECISION", "float32")
    photo = data / "mfr2/AdrianDunbar/AdrianDunbar_0001.png"
    (usual,) = Extractor(device="cpu").extract(photo)
    monkeypatch.setattr(runner, "onnx_runtime", lambda: None)
    (other,) = Extractor(device="cpu").extract(photo)
    assert other.covered == usual.covered == ("lower face",)
    assert Matcher(attribute_weight=0).paired(usual.signature, other.signature)[0] > 0.998


def test_without_any_runtime_the_error_names_both():
    code = """
        import sys
        sys.modules.update(onnxruntime=None, torch=None)
        import facesig
        try:
            facesig.Extractor().load()
        except ImportError as error:
            print(error)
    """
    said = run_code(code).stdout
    assert "facesig[faces]" in said and "facesig[vision]" in said


def test_without_opencv_the_error_says_what_to_install():
    code = """
        import sys
        sys.modules["cv2"] = None
        import facesig
        try:
            facesig.Extractor
        except ImportError as error:
            print(error)
    """
    assert "opencv-python" in run_code(code).stdout


@needs_onnx_runtime
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_child_that_is_forked_while_threads_run_gets_the_same_answer():
    code = """
        import os, threading
        import numpy as np
        from facesig.networks.models import YUNET
        from facesig.networks.engines.runner import load_network, pretrained_graph

        nets = load_network(pretrained_graph(YUNET))
        pixels, done = np.ones((1, 3, 64, 64)), threading.Event()
        expected = nets(pixels)[0]

        def work():
            while not done.wait(0.001):
                nets(pixels)

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        for _ in range(20):
            if not (child := os.fork()):
                os._exit(int((nets(pixels)[0] != expected).any()))
            assert os.waitpid(child, 0)[1] == 0
        done.set()
        for thread in threading.enumerate()[1:]:
            thread.join()
    """
    run_code(code)
