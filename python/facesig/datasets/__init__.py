"""Reads face data sets in their own layouts. No image is opened here."""

from facesig.datasets.celeba import read_celeba
from facesig.datasets.embeddings import Embeddings, read_embeddings
from facesig.datasets.groups import Groups, read_groups
from facesig.datasets.ijb import read_ijba, read_ijbc
from facesig.datasets.insightface import read_bin
from facesig.datasets.pairs import all_pairs, read_cfp, read_lfw, read_mfr2
from facesig.datasets.people import list_people, read_folder, split_people
from facesig.datasets.pose import read_pose
from facesig.datasets.records import (
    Attributes,
    Dataset,
    Pairs,
    Sample,
    Scores,
    Search,
    Strangers,
    Template,
    Templates,
)
from facesig.datasets.scores import read_scores
from facesig.datasets.utkface import list_utkface, read_utkface

__all__ = [
    "Attributes",
    "Dataset",
    "Embeddings",
    "Groups",
    "Pairs",
    "Sample",
    "Scores",
    "Search",
    "Strangers",
    "Template",
    "Templates",
    "all_pairs",
    "list_people",
    "list_utkface",
    "read_bin",
    "read_celeba",
    "read_cfp",
    "read_embeddings",
    "read_folder",
    "read_groups",
    "read_ijba",
    "read_ijbc",
    "read_lfw",
    "read_mfr2",
    "read_pose",
    "read_scores",
    "read_utkface",
    "split_people",
]
