"""Benchmarks: protocols, metrics with their intervals, and tests between methods."""

from facesig.errors import needs_extra

with needs_extra("evaluation"):
    from facesig.evaluation.baseline import OPENCV
    from facesig.evaluation.comparison import Comparison, compare
    from facesig.evaluation.conditions import Condition
    from facesig.evaluation.fitting import Untrained
    from facesig.evaluation.resampling import Estimate
    from facesig.evaluation.result import Result
    from facesig.evaluation.run import Experiment, evaluate
    from facesig.evaluation.score_files import write_scores

__all__ = [
    "OPENCV",
    "Comparison",
    "Condition",
    "Estimate",
    "Experiment",
    "Result",
    "Untrained",
    "compare",
    "evaluate",
    "write_scores",
]
