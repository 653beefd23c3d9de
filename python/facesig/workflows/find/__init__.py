"""Finds known people in videos and photos."""

from facesig.workflows.find.known import wanted
from facesig.workflows.find.results import Appearance, Searched, Still
from facesig.workflows.find.search import Finder, find

__all__ = ["Appearance", "Finder", "Searched", "Still", "find", "wanted"]
