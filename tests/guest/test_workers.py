"""A worker that is started after its parent has searched can search, on its own threads."""

import sys

import pytest

from child import run_code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
TWO = {"OMP_NUM_THREADS": "2"}


def test_multiprocessing_by_every_start_method():
    run_code(
        """
        import multiprocessing
        import facesig as fs
        from workload import filled, search

        if __name__ == "__main__":
            in_memory, on_disk = filled(), filled(fs.Gallery.open("g", create=True))
            for method in ("fork", "forkserver", "spawn"):
                for gallery in (in_memory, on_disk):
                    search(gallery)
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        started, allowed = pool.apply(search, [gallery])
                    assert allowed == 2
                    assert started == 1 or gallery is in_memory  # unpickling started it
        """,
        env=TWO,
    )


def test_an_inherited_gallery_in_children_and_grandchildren():
    run_code(
        """
        import os
        import facesig as fs
        from workload import filled, search

        galleries = filled(), filled(fs.Gallery.open("g", create=True))
        for generation in range(3):
            search(galleries[0]), search(galleries[1])
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                search(galleries[0]), search(galleries[1])
                break
            assert search(galleries[generation % 2]) == (1, 2)
        """,
        env=TWO,
    )


def test_a_fork_while_other_threads_search_and_write():
    run_code(
        """
        import faulthandler, multiprocessing, sys, threading
        import numpy as np
        import facesig as fs
        import facesig.compat.faiss as faiss
        from workload import filled, search, vectors

        x, done = vectors()[:300], threading.Event()
        gallery, index = filled(), faiss.IndexIDMap2(faiss.IndexFlatIP(128))
        index.add_with_ids(x[:1], np.array([0]))

        def change_gallery():
            gallery.remove(gallery.add(fs.Signatures(-x)))

        def change_index():
            index.add_with_ids(-x, np.ones(len(x)))
            index.remove_ids(np.array([1]))
            assert index.search(x[:1], 1)[1] == 0 and (index.reconstruct(0) == x[0]).all()

        def keep_on(work):
            while not done.is_set():
                work()

        def child():
            faulthandler.dump_traceback_later(60, exit=True)  # shows where a hang is
            search(gallery), change_gallery(), change_index()

        sys.setswitchinterval(1e-5)
        # NumPy imports some modules at first use, and a fork during any import can hang Python.
        change_gallery(), change_index()
        for work in (change_gallery, change_index, lambda: search(gallery)):
            threading.Thread(target=keep_on, args=[work]).start()
        try:
            for _ in range(20):
                process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
                process.start()
                process.join()
                assert process.exitcode == 0, process.exitcode
        finally:
            done.set()
        """,
        env=TWO,
    )


def test_a_torch_data_loader():
    run_code(
        """
        import torch
        from torch.utils.data import DataLoader

        torch.multiprocessing.set_start_method("fork")  # the default only before Python 3.14

        class Searches(torch.utils.data.Dataset):
            def __init__(self, gallery=None):
                self.gallery = gallery
            def __len__(self):
                return 2
            def __getitem__(self, item):
                from workload import filled, search
                return search(self.gallery or filled())

        def run(dataset, **options):
            loader = DataLoader(dataset, batch_size=None, num_workers=2, timeout=120, **options)
            return [tuple(answer) for answer in loader]

        def two_threads(worker):
            import facesig.compat.faiss
            facesig.compat.faiss.omp_set_num_threads(2)

        torch.randn(600, 600).exp().sum()  # OpenMP's workers now exist, and won't survive a fork
        assert [allowed for _, allowed in run(Searches(), worker_init_fn=two_threads)] == [2, 2]

        from workload import filled, search  # so far facesig was imported only in the workers
        gallery = filled()
        search(gallery)
        assert run(Searches(gallery)) == [(0, 1)] * 2  # torch holds each worker to one thread
        assert run(Searches(gallery), worker_init_fn=two_threads) == [(1, 2)] * 2
        """,
        env=TWO,
    )


def test_joblib_by_every_backend():
    run_code(
        """
        import multiprocessing
        from joblib import Parallel, delayed, parallel_config
        from workload import filled, search

        multiprocessing.set_start_method("fork")  # the default only before Python 3.14
        gallery = filled()
        search(gallery)
        for backend, settings, threads in [
            ("multiprocessing", {}, 2),
            ("threading", {}, 2),
            ("loky", {"inner_max_num_threads": 1}, 1),
        ]:
            with parallel_config(backend, n_jobs=2, **settings):
                answers = Parallel()(delayed(search)(gallery) for _ in range(2))
            assert [allowed for _, allowed in answers] == [threads] * 2, backend
        """,
        env=TWO,
    )
