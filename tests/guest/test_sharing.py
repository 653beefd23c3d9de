"""Galleries and extractors can be shared by threads, and sent to other processes."""

import pickle

import numpy as np
import pytest

import facesig as fs
from child import run_code
from reference import random_signatures


@pytest.mark.parametrize("where", ["memory", "disk"])
def test_threads_search_one_gallery_while_another_adds_and_removes(where):
    run_code(
        """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import facesig as fs
        from reference import random_signatures

        sys.setswitchinterval(1e-4)
        rows = random_signatures(np.random.default_rng(0), 9000, hidden=0)
        probes = rows[:8]
        truth = fs.Matcher().scores(probes, rows)
        gallery = fs.Gallery() if sys.argv[1] == "memory" else fs.Gallery.open("g", create=True)

        def add(ids):
            gallery.add(rows[ids], ids=ids, labels=[f"person {i}" for i in ids])

        def change():
            for ids in np.split(np.arange(1000, 9000), 16):
                add(ids)
                assert gallery.remove(ids) == len(ids)

        def search():
            while True:
                hits = gallery.search(probes, k=20)
                assert (hits.scores == np.take_along_axis(truth, hits.ids, 1)).all()
                assert hits.labels.ravel().tolist() == [f"person {i}" for i in hits.ids.ravel()]
                assert (hits.ids[:, 0] == range(8)).all()
                assert len(gallery.range_search(probes[0], -9)[0].ids) in (1000, 1500)  # never half
                if changing.done():
                    return

        add(np.arange(1000))
        with ThreadPoolExecutor(7) as pool:
            changing = pool.submit(change)
            for future in [changing, *(pool.submit(search) for _ in range(6))]:
                future.result()
        """,
        where,
    )


def test_one_extractor_serves_threads_and_workers_and_sets_nothing(data):
    done = run_code(
        """
        import multiprocessing, pickle, sys
        from concurrent.futures import ThreadPoolExecutor
        import cv2, numpy as np, torch
        from PIL import Image, ImageFile
        import facesig as fs

        def state():
            return (
                torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(),
                torch.random.get_rng_state().tolist(), cv2.getNumThreads(), fs.runtime(),
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES,
            )

        def same(faces, others):
            for a, b in zip(faces, others, strict=True):
                assert (a.box, a.pose) == (b.box, b.pose)
                np.testing.assert_allclose(a.signature.features, b.signature.features, atol=1e-4)

        def main_face(path):
            return extractor.extract(path, limit=1)[0]

        before, paths, extractor = state(), sys.argv[1:], fs.Extractor(device="cpu")
        with ThreadPoolExecutor(6) as pool:  # these also race to load the models
            together = list(pool.map(main_face, paths * 2))
        alone = [main_face(path) for path in paths]
        same(together, alone * 2)

        with multiprocessing.get_context("fork").Pool(1) as pool:
            same(pool.map_async(main_face, paths[:2]).get(120), alone[:2])
        twin = pickle.loads(pickle.dumps(extractor))
        photos = pickle.loads(pickle.dumps(list(twin.extract_many(paths[:2], limit=1))))
        same([photo.faces[0] for photo in photos], alone[:2])
        assert state() == before
        """,
        *sorted(data.glob("cfp/Data/Images/00[1-6]/frontal/01.jpg")),
        env={"OMP_WAIT_POLICY": "passive"},
    )
    assert (done.stdout, done.stderr) == ("", "")


def examples(rng):
    """One of each public class, and a question whose answer must survive the journey."""
    rows, gallery = random_signatures(rng, 300, hidden=0, recipe="mine"), fs.Gallery()
    gallery.add(rows, labels=[f"person {i}" for i in range(300)])
    gallery.remove([1])
    return [
        (rows, "it.features, it.visible, it.attributes, it.recipe"),
        (gallery, "it.search(it.get([0, 2])).labels, it.add(it.get([0]))"),
        (gallery.search(rows[:2]), "it.scores, it.ids, it.labels"),
        (gallery.pairs(0.2), "it.first, it.second, it.scores"),
        (gallery.decide(rows[0], threshold=0.5)[0], "it.label, it.score"),
        (fs.Matcher(per_attribute=[1, 2, 3, 4, 5]), "it.key, it.per_attribute"),
        (fs.Matcher().explain(rows[0], rows[1]), "it.score, it.patches"),
        (fs.Extractor().recipe.calibration, "it.to_json()"),
        (fs.runtime(), "it.simd, it.threads"),
        (fs.FacesigError("why"), "str(it)"),
    ]


def test_every_public_object_can_be_sent_to_a_fresh_process(rng, tmp_path):
    sent = examples(rng)
    public = {value for name in fs.__all__ if isinstance(value := getattr(fs, name), type)}
    assert public <= {type(it) for it, _ in sent}
    parcel = tmp_path / "parcel"
    parcel.write_bytes(pickle.dumps(sent))
    run_code(
        """
        import pathlib, pickle, sys

        parcel = pathlib.Path(sys.argv[1])
        answers = [eval(question, {"it": it}) for it, question in pickle.loads(parcel.read_bytes())]
        parcel.write_bytes(pickle.dumps(answers))
        """,
        parcel,
    )
    expected = [eval(question, {"it": it}) for it, question in sent]
    np.testing.assert_equal(pickle.loads(parcel.read_bytes()), expected)


def test_a_gallery_on_disk_pickles_as_its_path(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fs.Gallery.open("people.gallery", create=True) as gallery:
        gallery.add(random_signatures(rng, 2000))
        parcel = pickle.dumps(gallery)
        assert len(parcel) < 1000
        run_code(  # in another folder
            """
            import pickle, sys

            gallery = pickle.loads(bytes.fromhex(sys.argv[1]))
            gallery.add(gallery.get([0]), labels="from the worker")
            """,
            parcel.hex(),
        )
        assert gallery.labels[2000] == "from the worker"
