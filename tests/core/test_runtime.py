"""What must be tried in a process of its own."""

import os
import signal
import subprocess
import sys

import pytest

import facesig as fs


def python(code, **environment):
    command = [sys.executable, "-c", f"import facesig as fs, numpy as np\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_environment_chooses_the_level_and_threads():
    code = "print(fs.runtime().simd, fs.runtime().threads)"
    assert python(code, FACESIG_SIMD="scalar", OMP_NUM_THREADS="1").stdout == "scalar 1\n"
    assert python(code, FACESIG_SIMD="").stdout.split()[0] == fs.runtime().simd_levels[-1]
    assert "'mmx', but this CPU can run only scalar" in python(code, FACESIG_SIMD="mmx").stderr


def test_threads_change_no_bit():
    code = """
import zlib
rng = np.random.default_rng(0)
rows = fs.Signatures(rng.standard_normal((30_000, 4, 64)), attributes=rng.random((30_000, 9)))
gallery = fs.Gallery()
gallery.add(rows)
hits = gallery.search(rows[:50])
print(zlib.crc32(hits.scores.tobytes() + hits.ids.tobytes()))"""
    answers = {int(python(code, OMP_NUM_THREADS=threads).stdout) for threads in ("1", "2", "7")}
    assert len(answers) == 1


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_a_search_and_the_gil_is_free_meanwhile(threads):
    """The search would take minutes, and the signal comes from a Python thread."""
    code = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
rows = fs.Signatures(np.ones((100_000, 256), "f4"))
gallery = fs.Gallery()
gallery.add(rows)
table = gallery._store.read().table()
threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
signal.alarm(60)
try:
    table.top((rows.features, None, None), 1)
except KeyboardInterrupt:
    print("stopped", gallery.search(rows[0], k=1).ids[0, 0])"""
    assert python(code, OMP_NUM_THREADS=threads, FACESIG_SIMD="scalar").stdout == "stopped 0\n"


@pytest.mark.parametrize("probes", [1, 8000])
def test_python_can_exit_while_a_daemon_thread_searches(probes):
    code = f"""if True:
        import threading, time, numpy as np, facesig as fs
        rows = fs.Signatures(np.random.default_rng(0).random((20000, 128)))
        gallery = fs.Gallery()
        gallery.add(rows)
        def search():
            while True:
                gallery.search(rows[:{probes}])
        threading.Thread(target=search, daemon=True).start()
        time.sleep(0.1)
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
