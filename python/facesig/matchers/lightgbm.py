"""The `lightgbm` matcher."""

from typing import Any

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.errors import needs_extra
from facesig.matchers.boosting import BoostedMatcher, Margins

# With many classes the curvature is tiny, and an unbounded Newton step overshoots: hence the L2
# term and the cap. LightGBM's own least leaf, 20 rows, is more than most people have photos.
_TUNED = {
    "max_bin": 31,
    "min_data_in_leaf": 2,
    "min_data_in_bin": 1,
    "lambda_l2": 1.0,
    "max_delta_step": 0,
}
_PAPER = {"data_sample_strategy": "goss"}


class LightGBMMatcher(BoostedMatcher):
    """LightGBM (Ke et al., 2017). `BoostedMatcher` describes the settings; "paper" adds GOSS."""

    name = "lightgbm"
    _suffix = "txt"

    def _train(self, table: Floats, people: Ids, count: int) -> bytes:
        with needs_extra("boosting"):
            import lightgbm

        settings: dict[str, Any] = {
            "objective": "multiclass",
            "num_class": count,
            "max_depth": self._depth,
            "num_leaves": 2 ** min(self._depth, 10),
            "learning_rate": self._rate,
            "seed": self._seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            **(_TUNED if self._preset == "default" else _PAPER),
        }
        booster = lightgbm.train(settings, lightgbm.Dataset(table, people), self._rounds)
        return booster.model_to_string().encode()

    def _load(self, model: bytes) -> Margins:
        with needs_extra("boosting"):
            import lightgbm

        booster = lightgbm.Booster(model_str=model.decode())
        return lambda table: np.asarray(booster.predict(table, raw_score=True))
