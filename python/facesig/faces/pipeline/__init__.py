"""Locates the faces in a batch of photos, in stages over arrays. `locator.py` has their order."""
