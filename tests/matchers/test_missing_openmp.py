import sys

import pytest

from facesig.errors import MissingExtraError
from facesig.matchers.boosting import needs_booster


@pytest.mark.parametrize("kind", ["OSError", "ValueError"])  # LightGBM's, and XGBoost's
def test_a_missing_openmp_runtime_is_named(tmp_path, monkeypatch, kind):
    (tmp_path / "trees.py").write_text(f"raise {kind}('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(MissingExtraError, match="brew install libomp"), needs_booster("Trees"):
        import trees  # noqa: F401
