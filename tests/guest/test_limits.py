"""facesig keeps to the threads that it is allowed, and its memory stays flat."""

import os
import shutil
import subprocess
import sys

import pytest

from child import run_code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Prints the threads that a first large job starts, and the limit that facesig reports.
MEASURE = """
import workload, facesig as fs
{limit}
before = workload.threads_alive()
workload.search(workload.filled())
print(workload.threads_alive() - before, fs.runtime().threads)
"""


def threads(limit="", before="", **options):
    done = run_code(before + MEASURE.format(limit=limit), **options)
    return tuple(map(int, done.stdout.split()))


@pytest.fixture
def two_cores():
    if threads()[1] < 2:
        pytest.skip("with one core, a limit of one thread shows nothing")


def test_omp_num_threads():
    assert threads(env={"OMP_NUM_THREADS": "1"}) == (0, 1)
    # The caller is one of the three, and on a busy machine may finish before the last has started.
    assert threads(env={"OMP_NUM_THREADS": "3"}) in [(1, 3), (2, 3)]


def test_threadpoolctl():
    limit = "import threadpoolctl; threadpoolctl.threadpool_limits(1)"
    assert threads(limit, env={"OMP_NUM_THREADS": "2"}) == (0, 1)


def test_cpu_affinity_set_before_or_after_the_import(two_cores):
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    assert threads(before=pin) == (0, 1)
    assert threads(pin) == (0, 1)


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ("echo 50000 100000 >cpu.max", True),
        ("mkdir cpu; echo 100000 | tee cpu/cpu.cfs_quota_us >cpu/cpu.cfs_period_us", True),
        ("echo max 100000 >cpu.max", False),
    ],
    ids=["cgroup v2", "cgroup v1", "no limit"],
)
def test_a_containers_quota(two_cores, files, limited):
    # In a mount namespace of its own, the child sees the files that a container would show it.
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs none /sys/fs/cgroup"
    if not shutil.which("unshare") or subprocess.run([*unshare, mount]).returncode:
        pytest.skip("this user can't make a mount namespace")
    launcher = [*unshare, f'{mount}; (cd /sys/fs/cgroup; {files}); exec "$@"', "sh"]
    assert (threads(launcher=launcher) == (0, 1)) == limited


def test_memory_is_flat_over_100_000_calls():
    run_code(
        """
        import contextlib, gc, os, sys
        import numpy as np
        import facesig as fs
        import facesig.compat.faiss as faiss
        from facesig.compat.face_recognition import face_distance
        from reference import random_signatures

        rows = random_signatures(np.random.default_rng(0), 400, m=2, d=16)
        gallery, one, x = fs.Gallery(), rows[0], rows.features[:, 0].copy()
        gallery.add(rows, labels="Ada")
        index = faiss.IndexFlatL2(16)
        index.add(x)

        def refused():
            with contextlib.suppress(ValueError):
                fs.kernels.gram([[np.nan]])

        others = [
            lambda: gallery.range_search(one, 0.5),
            lambda: gallery.identify(one, threshold=0.5),
            lambda: gallery.remove(gallery.add(one, labels="Bo")),
            lambda: fs.Matcher().scores(one, rows),
            lambda: fs.kernels.gram(x[:4]),
            lambda: fs.kernels.vlad([x[:9]], x[:2]),
            lambda: index.search(x[:1], 3),
            lambda: face_distance(x, x[0]),
            refused,
        ]

        def after(searches):
            for call in range(searches):
                gallery.search(one, k=3)
                if call % 4 == 0:
                    others[call // 4 % len(others)]()
            gc.collect()  # which empties Python's own bounded lists of spare tuples
            with open("/proc/self/statm") as pages:
                resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            return np.array([resident, sys.getallocatedblocks()])

        warm = after(20_000)
        grown_bytes, grown_objects = after(100_000) - warm
        assert grown_bytes < 1_000_000 and grown_objects < 2000, (grown_bytes, grown_objects)
        """
    )
