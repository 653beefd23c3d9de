"""Decides whether a score is a match: the rule, its fit, and naming and grouping by it."""

from facesig.decision.rule import Rule, margins, reaches

__all__ = ["Rule", "margins", "reaches"]
