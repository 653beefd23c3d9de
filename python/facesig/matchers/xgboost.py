"""The `xgboost` matcher."""

from typing import Any

from facesig._arrays import Floats, Ids
from facesig.errors import needs_extra
from facesig.matchers.boosting import BoostedMatcher, Margins

# Few bins for speed. A person's few rows soon have almost no curvature, so a leaf needs little.
_TUNED = {"max_bin": 32, "min_child_weight": 0.01, "colsample_bytree": 1.0}


class XGBoostMatcher(BoostedMatcher):
    """XGBoost (Chen and Guestrin, 2016). `BoostedMatcher` describes the settings."""

    name = "xgboost"
    _suffix = "ubj"

    def _train(self, table: Floats, people: Ids, count: int) -> bytes:
        with needs_extra("boosting"):
            import xgboost

        settings: dict[str, Any] = {
            "objective": "multi:softprob",
            "num_class": count,
            "max_depth": self._depth,
            "learning_rate": self._rate,
            "seed": self._seed,
            **(_TUNED if self._preset == "default" else {}),
        }
        booster = xgboost.train(settings, xgboost.DMatrix(table, people), self._rounds)
        return bytes(booster.save_raw("ubj"))

    def _load(self, model: bytes) -> Margins:
        with needs_extra("boosting"):
            import xgboost

        booster = xgboost.Booster(model_file=bytearray(model))
        return lambda table: booster.inplace_predict(table, predict_type="margin")
