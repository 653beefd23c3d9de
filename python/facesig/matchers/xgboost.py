"""The `xgboost` matcher."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesig._arrays import Floats, Ids
from facesig.matchers.boosting import BoostedMatcher, Trees, column_share, needs_booster

# One person's few rows have little curvature, so the library's least weight of 1 would stop splits.
_TUNED = {"max_bin": 32, "min_child_weight": 0.01}


class XGBoostMatcher(BoostedMatcher):
    """XGBoost (Chen and Guestrin, 2016). `BoostedMatcher` describes the settings."""

    name = "xgboost"
    _suffix = "ubj"

    def _train(self, table: Floats, start: Floats, people: Ids, threads: int) -> bytes:
        with needs_booster("XGBoost"):
            import xgboost

        settings: dict[str, Any] = {
            "objective": "multi:softprob",
            "num_class": start.shape[1],
            "max_depth": self._depth,
            "learning_rate": self._rate,
            "seed": self._seed,
            "nthread": threads,
            **(
                {}
                if self._preset == "paper"
                else _TUNED | {"colsample_bytree": column_share(table)}
            ),
        }
        data = xgboost.DMatrix(table, people, base_margin=start, nthread=threads)
        return bytes(xgboost.train(settings, data, self._rounds).save_raw("ubj"))

    def _load(self, model: bytes, people: int) -> Trees:
        with needs_booster("XGBoost"):
            import xgboost

        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(model))

        def trees(table: Floats) -> NDArray[Any]:
            zeros = np.zeros((len(table), people), np.float32)  # in place of its intercept
            return np.asarray(
                booster.inplace_predict(table, predict_type="margin", base_margin=zeros)
            )

        return trees
