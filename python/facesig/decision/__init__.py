"""Decides whether a score is a match: the offsets, the thresholds, and their fit."""

from facesig.decision.rule import Rule, margins, reaches

__all__ = ["Rule", "margins", "reaches"]
