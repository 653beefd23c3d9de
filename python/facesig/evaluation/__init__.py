"""Benchmarks: protocols, metrics with their intervals, and tests between methods."""

from facesig.errors import needs_extra

with needs_extra("evaluation"):
    from facesig.evaluation.comparison import Comparison, compare
    from facesig.evaluation.inputs.baseline import OPENCV
    from facesig.evaluation.inputs.conditions import Condition
    from facesig.evaluation.inputs.untrained import Untrained
    from facesig.evaluation.metrics.resampling import Estimate
    from facesig.evaluation.results.result import Result
    from facesig.evaluation.results.score_files import write_scores
    from facesig.evaluation.run import Experiment, evaluate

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
