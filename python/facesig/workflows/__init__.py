"""Whole jobs on photos: finding them, enrolling, identifying, verifying, and their cache."""
