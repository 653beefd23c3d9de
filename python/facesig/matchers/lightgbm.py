"""The `lightgbm` matcher."""

from typing import Any

import numpy as np

from facesig._arrays import Floats, Ids
from facesig.matchers.boosting import BoostedMatcher, Trees, column_share, needs_booster

# With many classes the curvature is tiny, so without an L2 term Newton's steps overshoot and the
# fit diverges. And the library's least leaf, 20 rows, is more than most people have photos.
_STABLE = {"lambda_l2": 1.0, "min_data_in_leaf": 1, "min_data_in_bin": 1}
_PAPER = {"data_sample_strategy": "goss", "min_sum_hessian_in_leaf": 0.2}  # so that trees end
_FEWEST_FOR_GOSS = 10  # rows; it samples a tenth of them


class LightGBMMatcher(BoostedMatcher):
    """LightGBM (Ke et al., 2017). `BoostedMatcher` describes the settings; "paper" adds GOSS."""

    name = "lightgbm"
    _suffix = "txt"

    def _train(self, table: Floats, start: Floats, people: Ids, threads: int) -> bytes:
        with needs_booster("LightGBM"):
            import lightgbm

        if self._preset == "paper" and len(table) < _FEWEST_FOR_GOSS:
            raise ValueError(f"{self.key} needs at least {_FEWEST_FOR_GOSS} photos to sample from")
        tuned = {"max_bin": 31, "feature_fraction": column_share(table)}
        settings: dict[str, Any] = {
            "objective": "multiclass",
            "num_class": start.shape[1],
            "max_depth": self._depth,
            "num_leaves": 2 ** min(self._depth, 10),
            "learning_rate": self._rate,
            "seed": self._seed,
            "num_threads": threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            **_STABLE,
            **(_PAPER if self._preset == "paper" else tuned),
        }
        data = lightgbm.Dataset(table, people, init_score=start)
        return lightgbm.train(settings, data, self._rounds).model_to_string().encode()

    def _load(self, model: bytes, people: int) -> Trees:
        with needs_booster("LightGBM"):
            import lightgbm

        booster = lightgbm.Booster(model_str=model.decode())
        return lambda table: np.asarray(booster.predict(table, raw_score=True, num_threads=1))
