"""Figures from scored trials: curves, confidence intervals, and breakdowns."""
