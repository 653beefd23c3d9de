import faiss
import pytest


@pytest.fixture(autouse=True)
def one_faiss_thread():
    """FAISS starts its threads for the smallest call, which crawls on a busy machine."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    yield
    faiss.omp_set_num_threads(before)
