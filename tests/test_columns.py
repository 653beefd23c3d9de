"""Signatures, labels and ids take the arrays and columns that people have."""

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import facesig as fs

ROWS = [[1.0, 0.5], [-2.0, 0.25], [0.0, 4.0]]
VECTORS = {
    "bfloat16": np.array(ROWS, ml_dtypes.bfloat16),
    "float8": np.array(ROWS, ml_dtypes.float8_e4m3fn),
    "frame": pd.DataFrame(ROWS),
    "nullable frame": pd.DataFrame(ROWS, dtype="Float32"),
    "series of arrays": pd.Series(list(np.array(ROWS)), index=[7, 3, 5]),
    "series of arrow lists": pd.Series(ROWS, dtype=pd.ArrowDtype(pa.list_(pa.float32()))),
    "lists": pa.array([[9.0, 9.0], *ROWS])[1:],
    "chunks": pa.chunked_array([ROWS[:1], ROWS[1:]], pa.list_(pa.float32(), 2)),
}
COLUMNS = {
    "series": lambda values: pd.Series(values, index=[7, 3, 5]),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "category": lambda values: pd.Series(values, dtype="category"),
    "index": pd.Index,
    "arrow": pa.array,
    "chunks": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
}


@pytest.mark.parametrize("kind", VECTORS)
def test_vectors(kind):
    signatures = fs.Signatures(VECTORS[kind], attributes=VECTORS[kind])
    assert signatures.features[:, 0].tolist() == signatures.attributes.tolist() == ROWS


@pytest.mark.parametrize("kind", COLUMNS)
def test_labels_and_ids(kind):
    gallery, column = fs.Gallery(), COLUMNS[kind]
    labels, ids = ["Ada", None, "Bo"], [2**62 + 1, 4, 9]
    gallery.add(fs.Signatures(ROWS), labels=column(labels), ids=column(ids))
    assert gallery.entries(ids=column(ids), labels=column(labels)).ids.tolist() == ids
    assert gallery.labels.tolist() == labels


def test_a_missing_vector_or_id_and_a_whole_frame_of_labels_are_refused():
    with pytest.raises(ValueError, match="rows of one length"):
        fs.Signatures(pa.array([[1.0, 2.0], None]))
    with pytest.raises(TypeError, match="ids must be integers"):
        fs.Gallery().add(fs.Signatures(ROWS), ids=pd.array([1, None, 2]))
    with pytest.raises(TypeError, match="one column"):
        fs.Gallery().add(fs.Signatures(ROWS[:1]), labels=pd.DataFrame({"name": ["Ada"]}))
