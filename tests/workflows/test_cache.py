import os
import pickle
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from facesig.recipes import Encoded, Extractor, Recipe
from facesig.workflows.cache import database as cache_module
from facesig.workflows.cache.database import SignatureCache, photo_digest
from facesig.workflows.photos.extraction import extract_cached


class Pixels:
    """A recipe whose signature is an image's first pixels, and which counts its work."""

    def __init__(self):
        self.loads = self.faces = 0

    def load(self, device):
        self.loads += 1
        return self.encode

    def encode(self, faces):
        self.faces += len(faces)
        rows = np.array([face.image.ravel()[:1024] for face in faces], np.float32)
        return Encoded(rows.reshape(-1, 8, 128), rows[:, :8] > 50, rows[:, :5] - 128)

    def extractor(self, version="1", **options):
        recipe = Recipe("pixels", self.load, version, detector=None, uses_torch=False)
        return Extractor(recipe, **options)


def write_photo(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(20, 20, 3), dtype="u1")).save(
        path
    )
    return path


@pytest.fixture
def pixels():
    return Pixels()


@pytest.fixture
def photos(tmp_path):
    return [write_photo(tmp_path / f"{seed}.bmp", seed) for seed in range(60)]


@pytest.fixture
def cache():
    return SignatureCache()


def extracted(extractor, paths, cache, **options):
    return [
        (
            photo.path,
            photo.error,
            [
                (
                    face.to_record(),
                    face.signature.space,
                    face.signature.features.tobytes(),
                    face.signature.visible.tolist(),
                    face.logits,
                )
                for face in photo.faces
            ],
        )
        for photo in extract_cached(extractor, paths, cache=cache, **options)
    ]


def on_disk(cache):
    return b"".join(path.read_bytes() for path in cache.folder.iterdir())


@pytest.mark.parametrize("attributes", [True, False])
def test_a_second_run_gives_the_same_and_loads_nothing(photos, cache, tmp_path, attributes):
    (tmp_path / "empty.jpg").touch()
    photos[5:5] = [tmp_path / "empty.jpg", tmp_path / "gone.jpg"]
    expected = extracted(Pixels().extractor(attributes=attributes), photos, None)
    assert extracted(Pixels().extractor(attributes=attributes), photos, cache) == expected
    second = Pixels()
    assert extracted(second.extractor(attributes=attributes), photos, cache) == expected
    assert second.loads == 0


def test_the_key_is_the_content_not_the_name(pixels, photos, cache):
    extracted(pixels.extractor(), photos[:1], cache)
    extracted(pixels.extractor(), [photos[0].rename(photos[0].with_name("moved.bmp"))], cache)
    assert pixels.faces == 1


@pytest.mark.parametrize("settled_ns", [0, cache_module._SETTLED_NS])
def test_a_file_rewritten_with_its_old_size_and_date_is_read_again(
    pixels, photos, cache, monkeypatch, settled_ns
):
    monkeypatch.setattr(cache_module, "_SETTLED_NS", settled_ns)
    path, before = photos[0], photos[0].stat()
    old = extracted(pixels.extractor(), [path], cache)
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        write_photo(path, 99)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    new = extracted(pixels.extractor(), [path], cache)
    assert new == extracted(pixels.extractor(), [path], None) != old


def test_unchanged_files_are_not_even_read(pixels, photos, cache, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_NS", 0)
    expected = extracted(pixels.extractor(), photos, cache)
    digest = photo_digest(photos[0])
    monkeypatch.setattr(cache_module, "read_digests", lambda path: pytest.fail(f"read {path}"))
    assert extracted(pixels.extractor(), photos, cache) == expected
    assert cache.digests(photos[:1]) == [digest]


def test_a_file_that_changes_during_extraction_is_not_cached(pixels, photos, cache):
    def rewrite(path, rgb):
        path.write_bytes(path.read_bytes() + b"more")
        return rgb

    extracted(pixels.extractor(), photos[:1], cache, transform=rewrite, variant="rewrite")
    assert len(cache) == 0


def test_each_setting_has_its_own_entries(pixels, photos, cache):
    runs = [
        (pixels.extractor(), {}),
        (pixels.extractor("2"), {}),
        (pixels.extractor(attributes=False), {}),
        (Extractor(replace(pixels.extractor().recipe, name="other")), {}),
        (pixels.extractor(), {"limit": 1}),
        (pixels.extractor(), {"transform": lambda path, rgb: rgb[::-1], "variant": "flipped"}),
    ]
    for extractor, options in runs * 2:
        extracted(extractor, photos[:1], cache, **options)
    assert pixels.faces == len(runs)


def test_a_recipe_without_a_version_is_never_cached(pixels, photos, cache):
    extracted(pixels.extractor(None), photos, cache)
    assert len(cache) == 0


def test_a_stopped_run_resumes(pixels, photos, cache):
    run = extract_cached(Pixels().extractor(), photos, cache=cache)
    for _ in range(25):
        next(run)
    run.close()
    extracted(pixels.extractor(), photos, SignatureCache())
    assert pixels.faces == len(photos) - 25


def test_only_the_owner_can_read_it_and_it_holds_no_paths(pixels, photos, cache, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_NS", 0)
    cache.folder.mkdir(mode=0o755)
    extracted(pixels.extractor(), photos, cache)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (cache.folder, *cache.folder.iterdir())]
    assert modes == [0o700, 0o600]
    assert b".bmp" not in on_disk(cache)


def test_the_limit_drops_the_oldest(pixels, photos, monkeypatch):
    monkeypatch.setenv("FACESIG_CACHE_MB", "0.1")
    cache = SignatureCache()
    extracted(pixels.extractor(), photos, cache)
    assert 50_000 < cache.size <= 100_000
    extracted(pixels.extractor(), photos[-5:], cache)
    assert pixels.faces == len(photos)
    extracted(pixels.extractor(), photos[:5], cache)
    assert pixels.faces == len(photos) + 5


@pytest.mark.parametrize("limit", ["lots", "-1", "nan"])
def test_a_bad_limit_is_named(monkeypatch, limit):
    monkeypatch.setenv("FACESIG_CACHE_MB", limit)
    with pytest.raises(ValueError, match="FACESIG_CACHE_MB"):
        SignatureCache()


def test_purged_photos_leave_no_trace(pixels, photos, cache, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_NS", 0)
    results = extracted(pixels.extractor(), photos, cache)
    extracted(pixels.extractor("2"), photos, cache)
    digests = [photo_digest(path) for path in photos[::2]]
    traces = [faces[0][2][-64:] for _, _, faces in results[::2]] + [d.encode() for d in digests]
    before = on_disk(cache)
    assert all(trace in before for trace in traces)
    assert cache.purge(digests) == 2 * len(digests)
    after = on_disk(cache)
    assert not any(trace in after for trace in traces)
    assert len(cache) == len(photos)


def test_clearing_empties_it(pixels, photos, cache):
    extracted(pixels.extractor(), photos, cache)
    cache.clear()
    assert (len(cache), cache.size, on_disk(cache)) == (0, 0, b"")


@pytest.mark.parametrize("damage", ["header", "truncated", "one number"])
def test_damage_costs_time_but_changes_no_result(pixels, photos, cache, damage):
    expected = extracted(pixels.extractor(), photos, cache)
    (file,) = cache.folder.iterdir()
    whole, numbers = file.read_bytes(), expected[7][2][0][2][-64:]
    file.write_bytes(
        {
            "header": b"nonsense" * 4 + whole[32:],
            "truncated": whole[: len(whole) // 2],
            "one number": whole.replace(numbers, bytes(4) + numbers[4:]),
        }[damage]
    )
    assert extracted(pixels.extractor(), photos, cache) == expected
    assert pixels.faces > len(photos)
    extracted(pixels.extractor(), photos, cache)
    assert len(cache) == len(photos)


def test_a_folder_that_cannot_be_made_gets_one_warning(pixels, photos, caplog):
    cache = SignatureCache(photos[0] / "below a file")
    for _ in range(2):
        assert extracted(pixels.extractor(), photos, cache) == extracted(
            pixels.extractor(), photos, None
        )
    assert caplog.text.count("without the cache") == 1


def test_threads_share_it(photos, cache, caplog):
    expected = extracted(Pixels().extractor(), photos, None)
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(extracted, Pixels().extractor(), photos, cache) for _ in range(4)]
    assert all(run.result() == expected for run in runs)
    assert len(pickle.loads(pickle.dumps(cache))) == len(photos)
    assert not caplog.text


WRITER = """
import sys
from facesig.workflows.cache import SignatureCache
cache, method = SignatureCache(), sys.argv[1]
for path in sys.argv[2:]:
    cache.store([(cache.look_up([(path, method)])[0], method, method.encode() * 5000)])
"""


def test_processes_share_it(photos, cache):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, method, *photos], stderr=subprocess.PIPE)
        for method in "abc"
    ]
    assert [writer.communicate()[1] for writer in writers] == [b""] * 3
    for method in "abc":
        found = cache.look_up([(path, method) for path in photos])
        assert {lookup.faces for lookup in found} == {method.encode() * 5000}
