"""Decides whether a score is a match: the offsets, the thresholds, and their fit."""

from facesig.decision.rule import margins

__all__ = ["margins"]
