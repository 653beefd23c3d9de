"""The tuned numbers of finding, judging and reading a face, each with its reason.

`./run bench stages` shows what each one earns. Most change signatures, so after an edit raise the
Extractor's version, which keys the cache.
"""

from dataclasses import dataclass


@dataclass
class Tuning:
    # Large photos.
    enough_face: int = 80  # pixels; for a smaller face, a half-size JPEG is decoded in full
    tiles_always: float = 0.25  # the least scale searched: it shows a face of 48 pixels
    tiles_finest: float = 0.5  # shows every face that can be told; for no face or a small one
    tiles_small_face: int = 24  # pixels as searched; beside such a face, smaller ones are likely
    tile_margin: int = 48  # pixels; a face over twice this was plain at the scale before
    tile_candidate: float = 0.7  # many tiles of leaves or gravel give many weak candidates

    # Faces on their sides. Upside down, YuNet sees them.
    sideways_large: int = 512  # pixels along the longer side, in a glance at a large photo's sides
    sideways_small: int = 320  # and at a small one's, which only one without a sure face gets
    hint: float = 0.3  # the confidence from which a weak candidate is looked at on its sides
    hint_side: int = 24  # pixels; a smaller face could not be told anyway

    # Detection. Confidences are the detector's own.
    candidate: float = 0.5  # low, since a second, closer look follows
    covered_sure: float = 0.75  # below this, a weak detection is kept only if it wears a mask
    second_look_slack: float = 0.08  # the close look's points are used even if this much less sure
    yunet_side: int = 1280  # pixels searched along the longer side; the time grows with the square
    sure: float = 0.8  # from here a candidate needs no other evidence
    yunet_small_photo: int = 320  # pixels; YuNet misses faces over about 300, so larger get a rerun
    yunet_rerun: float = 0.85  # so does a photo with no surer face, as one may fill the frame
    yunet_context: float = 1.6  # face sides in the second look, the framing that YuNet sees best
    yunet_upright: float = 0.9  # a bare, upright face gets more, and a tilted one less
    yunet_rotation_gain: float = 0.02  # over upright, so that chance alone rotates no face
    blazeface_context: float = 2.2  # as `yunet_context`
    last_resort: bool = True  # ask BlazeFace about a photo in which YuNet finds nobody

    # The mesh, and whether it confirms a weak detection.
    largest_face: int = 224  # pixels kept; no model here reads more
    face_context: float = 1.3  # face sides kept from the centre, which holds any turn of the crop
    mesh_presence: float = 6  # its logit: bare faces have 10 to 35, animals and hands less
    plain_presence: float = 14  # a negative gets half of this, and a face upside down still less
    mesh_agreement: float = 0.15  # face sides from the detector's points; further is another thing
    profile_yaw: float = 50  # degrees from which that logit is low for real faces too
    profile_presence: float = 10  # below this logit, the detector's points align a profile better
    profile_turn: float = 0.2  # `Detections.turn`: CFP's frontal faces have under 0.15
    profile_least_yaw: float = 60  # degrees that such a face is taken to have
    # A dog's face may be as sure as 0.88. So a large, frontal one needs a second witness.
    animal_side: int = 48  # pixels; a smaller person's face gets low marks from every model
    animal_turn: float = 25  # degrees of yaw and pitch; so does a turned one
    animal_presence: float = 8  # the mesh's logit, which a dog's stays under
    animal_blazeface: float = 0.8  # BlazeFace's confidence, likewise

    # The occlusion head of `sface`. Errors are in pixels of the aligned crop.
    realign_yaw: float = 35  # degrees from which it aligns better than the mesh and the detector
    realign_error: float = 4  # or else, how far it must want to move the face
    realign_coverage: float = 0.15  # or a patch's hidden share, which an askew crop understates
    settled_error: float = 3  # from far off, each look mends only a part of the error
    most_looks: int = 5  # at one face; a tilted one in a mask can need them all
    faintest: float = 5.0  # a face's embedding is 9 to 14 long; a mosaic's or a hand's is under 5
    # The head is sure of a real cover, and wavers over fur. So a weak detection counts as a face by
    # its embedding's length plus its cover's logit, which for dogs come to about 8 at most.
    distinct: float = 9.0

    # Quality. Past these limits, strangers outscore good photos of one person.
    smallest_crop: int = 26  # the photo's pixels across the aligned crop: about 8 between the eyes
    least_sharpness: float = 0.23  # a Gaussian blur of about a twelfth of the eye distance
    most_clipped: float = 0.6  # of the face,
    eyes_clipped: float = 0.5  # and of the band of its eyes too, since the rest may be a white mask
    least_range: int = (
        64  # of a whole photo's levels; below it they are stretched before the search
    )
    least_contrast: float = 12  # deviation of a face's grey levels; below it they are stretched
    most_grain: float = 0.35  # as `Quality` has it; 19 sharp photos in 20 have less
    dots_blur: float = 0.8  # pixels of the aligned crop
    negative_eyes: float = -0.6  # deviations from the nose's bridge; 1 real face in 15 is above
    negative_presence: float = 10  # the mesh's logit once inverted; a mask may just look better so


TUNED = Tuning()
