"""A sorted folder has a subfolder for each person, of links to their photos or of copies.

A hidden record knows which face each file stands for. So the user may rename, move and delete
files and subfolders, and what they did stands.
"""

from facesig.workflows.cluster.sorting.folder import SortedFolder, is_sorted_folder
from facesig.workflows.cluster.sorting.writing import Person, refuse_holding, sort_faces

__all__ = ["Person", "SortedFolder", "is_sorted_folder", "refuse_holding", "sort_faces"]
