"""What the FAISS store of langchain-community 0.4 calls, in its order and with its types.

It says `import faiss`, so it runs in a process where the adapter has taken that name.
"""

import pickle

from child import run_script
from outcomes import assert_same

CLIENT = """
import importlib.util, pickle, sys
import numpy as np

if sys.argv[1] == "adapter":
    import facesig.compat.faiss

    sys.modules["faiss"] = facesig.compat.faiss

import faiss
from faiss import IndexFlatIP, IndexFlatL2

rng, seen = np.random.default_rng(0), [importlib.util.find_spec("faiss") is not None]

def embedded(count):
    vectors = np.array(rng.normal(size=(count, 24)).tolist(), dtype=np.float32)
    faiss.normalize_L2(vectors)
    return vectors

for kind in (IndexFlatL2, IndexFlatIP):
    index, other = kind(24), kind(24)                                    # from_texts
    index.add(embedded(300))                                             # add_texts
    other.add(embedded(7))
    seen.append(index.search(embedded(1), 4))                            # similarity_search
    scores, found = other.search(embedded(1), 20)                        # with a filter, or MMR
    seen += [scores, found, [other.reconstruct(int(i)) for i in found[0] if i != -1]]
    seen.append(index.remove_ids(np.fromiter({3, 250, 17}, dtype=np.int64)))  # delete
    index.merge_from(other)
    seen += [index.ntotal, other.ntotal]
    faiss.write_index(index, "index.faiss")                              # save_local
    index = faiss.read_index("index.faiss", 0)                           # load_local
    index = pickle.loads(pickle.dumps((index, {})))[0]                   # serialize_to_bytes
    seen.append(index.search(embedded(1), 400))

with open(sys.argv[1], "wb") as file:
    pickle.dump(seen, file)
print(faiss.__name__)
"""


def test_a_client_runs_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (script := tmp_path / "client.py").write_text(CLIENT)
    seen = []
    for side, name in {"adapter": "facesig.compat.faiss", "original": "faiss"}.items():
        assert run_script(script, side, cwd=tmp_path).stdout.strip() == name
        seen.append(pickle.loads((tmp_path / side).read_bytes()))
    assert_same(*seen, tolerance=1e-5)
