"""Finds known people in videos and photos."""

from facesig.workflows.find.results import Appearance, Searched, Still
from facesig.workflows.find.search import Finder, find, wanted

__all__ = ["Appearance", "Finder", "Searched", "Still", "find", "wanted"]
