"""Matchers that learn from labelled signatures, and the names by which any matcher is found."""

from facesig.matchers.base import FittedMatcher
from facesig.matchers.boosting import DivergenceError
from facesig.matchers.lightgbm import LightGBMMatcher
from facesig.matchers.peculiarity import PeculiarityMatcher
from facesig.matchers.people import PersonMatcher
from facesig.matchers.registry import find_matcher, load_matcher, matcher_names, register_matcher
from facesig.matchers.subspace import SubspaceMatcher
from facesig.matchers.xgboost import XGBoostMatcher

__all__ = [
    "DivergenceError",
    "FittedMatcher",
    "LightGBMMatcher",
    "PeculiarityMatcher",
    "PersonMatcher",
    "SubspaceMatcher",
    "XGBoostMatcher",
    "find_matcher",
    "load_matcher",
    "matcher_names",
    "register_matcher",
]
