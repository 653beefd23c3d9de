"""Fits a shipped recipe's calibration on public faces."""
