"""The numbers of the shape model's search. Retrain it after an edit, to refit its threshold."""

from typing import NamedTuple


class Tuning(NamedTuple):
    asm_side: int = 640  # pixels searched along the longer side
    asm_eyes: int = 64  # pixels kept between the eyes; the finest level reads 48
    asm_context: float = 3.0  # eye distances kept round a face's middle, which holds every frame
    asm_box_eyes: float = 0.39  # a detector's box: the eye distance over the mean of its sides
    asm_size_step: float = 1.18  # between the sizes scanned, well within what the search corrects
    asm_smallest: float = 0.05  # eye distance over the photo's longer side: it seeks the main face
    asm_largest: float = 0.7  # and over its shorter side, as in a tight crop
    asm_candidates: int = 4  # each costs a start of its own
    asm_behind: float = 0.7  # a candidate further behind in whole-face score is not worth one
    asm_centrality: float = 2.0  # so that, of sure faces, the large one in the middle wins
    asm_whole_face: float = 0.05  # that score's weight: the points' own scores mostly decide
    asm_doubt: float = 0.05  # a narrowed fit this close to the threshold may be of the wrong thing
    profile_sharpness: float = 6.0  # a match's log-likelihood for each unit of its score
    profile_spreads: tuple[float, ...] = (3.0, 2.2, 1.6)  # cells heeded: fewer as a point settles
    profile_trust: float = 1.5  # a perfect match places a point within 1 / this square cells
    blob_colour: float = 4.0  # its weight against brightness, which shading changes across a face
    blob_spread: float = 0.2  # of the photo: a blob this far from its middle counts for 0.6
    blob_eyes: tuple[float, float] = (0.55, 1.7)  # a face's eye distance over its blob's radius
    blob_reach: float = 1.3  # eye distances from a blob's thickest place to the middle of its face


TUNED = Tuning()
