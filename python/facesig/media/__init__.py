"""Reads photos and videos as upright RGB pixels."""
