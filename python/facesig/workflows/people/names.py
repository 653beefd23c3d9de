"""Finds and renames the people in a gallery, by their names as somebody types them."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from facesig.decision.naming import NOBODY
from facesig.errors import FacesigError
from facesig.gallery import Entries, Gallery
from facesig.gallery.records import Label


def entries_of(entries: Entries, names: Sequence[str], *, required: bool = True) -> Entries:
    """Give the entries of some people.

    Raises:
        FacesigError: one of the names is `required`, but is not among the entries.
    """
    present = set(entries.labels)
    # "nobody" is easier to type than the label, but an older gallery may have a person called so.
    bystanders = [name for name in names if name.casefold() == "nobody" and name not in present]
    names = [NOBODY if name in bystanders else name for name in names]
    wanted = {label for name in names for label in _labels(name)}
    theirs = entries.take(np.fromiter(map(wanted.__contains__, entries.labels), np.bool_))
    found = set(theirs.labels)
    for name in names:
        if required and found.isdisjoint(_labels(name)):
            known = {str(label).casefold(): str(label) for label in present - {None}}
            near = difflib.get_close_matches(name.casefold(), known, 1)
            hint = f": did you mean {known[near[0]]!r}?" if near else ""
            if name == NOBODY:
                raise FacesigError("no face in the gallery is tagged as nobody")
            raise FacesigError(f"nobody in the gallery is called {name!r}{hint}")
    return theirs


def rename(gallery: Gallery, old: str, new: str, *, merge: bool = False) -> int:
    """Give a person another name, and count their entries. Only `merge` may join two people."""
    with gallery.exclusive():
        entries = gallery.entries()
        theirs = entries_of(entries, [old])
        if NOBODY in theirs.labels.tolist():
            raise FacesigError("faces tagged as nobody are of many people: name one with `enroll`")
        ids, taken = theirs.ids, gallery.entries(labels=_labels(new)).ids
        if not merge and new != NOBODY and np.setdiff1d(taken, ids).size:
            raise FacesigError(f"{new!r} is already in the gallery: if both are one, add --merge")
        gallery.relabel(ids, new)
        return len(ids)


def _labels(name: str) -> list[Label]:
    """Give the labels that are shown as this name: "7" may be the number."""
    text = unicodedata.normalize("NFC", name)
    return [text, int(text)] if re.fullmatch("0|-?[1-9][0-9]{0,99}", text) else [text]
