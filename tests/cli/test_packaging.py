import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import Distribution
from pathlib import Path

import facesig

CHECKOUT = Path(__file__).resolve().parents[2]
SEARCH = """
import facesig as fs
gallery = fs.Gallery()
gallery.add(fs.Signatures([[1, 0], [0, 1]]), labels=["Ada", "Bo"])
print(fs.__file__, *gallery.identify(fs.Signatures([[1, 9]]), threshold=0.5), sep="\\n")
"""


def test_the_wheel_from_the_sdist_works_outside_the_checkout(demo, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["SKBUILD_CMAKE_BUILD_TYPE"] = "None"  # optimising is most of the build's time

    def call(*words, code=0):
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    sources = {
        path.relative_to(CHECKOUT / "python").as_posix()
        for path in (CHECKOUT / "python/facesig").rglob("*.*")
        if path.suffix not in (".pyc", ".so") and not path.name.startswith(".")
    }
    call(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT)  # the sdist, then its wheel
    (wheel,) = tmp_path.glob("dist/*.whl")
    shipped = set(zipfile.ZipFile(wheel).namelist())
    assert sources >= {"facesig/py.typed", "facesig/_core.pyi"}
    assert shipped >= sources  # so the weights, the calibrations and the pages' templates too
    assert any(name.startswith("facesig/_core.") and name not in sources for name in shipped)
    assert all(name.startswith("facesig") for name in shipped)
    (about,) = Distribution.discover(path=[str(wheel)])
    assert about.version == facesig.__version__
    assert about.metadata["License-Expression"] == "Apache-2.0 AND LicenseRef-facesig-weights"
    assert "non-commercial" in about.read_text("licenses/LICENSE-WEIGHTS")

    venv.create(tmp_path / "env")
    python, program = tmp_path / "env/bin/python", tmp_path / "env/bin/facesig"
    install = (sys.executable, "-m", "pip", "--python", python, "install", "--no-compile")
    call(*install, wheel)
    home, label = call(python, "-c", SEARCH).stdout.splitlines()
    assert (Path(home).is_relative_to(tmp_path), label) == (True, "Bo")
    identify = (program, "identify", demo.known, demo.photos / "person-2.png", "--no-cache")
    refusal = call(*identify, code=1).stderr
    assert refusal.endswith('pip install "facesig[photos]"\n')
    assert "Traceback" not in refusal

    # Lend this environment's packages, so that torch is not downloaded again.
    (Path(home).parents[1] / "lent.pth").write_text(sysconfig.get_path("purelib"))
    call(*install, "--no-index", f"{wheel}[vision]")
    row = json.loads(call(*identify, "--format", "json", "--report", "out.html").stdout)
    assert row["label"] == "Person 2"
    assert "Person 2" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert call(python, "-c", SEARCH).stdout.splitlines()[0] == home
