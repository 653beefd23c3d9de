"""The tuned constants of detection, quality checks and encoding, each with its reason.

`./run bench stages` shows what each one adds. Most change signatures, so after an edit raise the
Extractor's version, which keys the cache.
"""

from dataclasses import dataclass


@dataclass
class Tuning:
    # Large photos.
    enough_face: int = 80  # pixels; for a smaller face, a half-size JPEG is decoded in full
    tiles_always: float = 0.25  # the least scale searched: it shows a face of 48 pixels
    tiles_finest: float = 0.5  # used if no face was found, or a small one; shows all usable ones
    tiles_small_face: int = 24  # pixels as searched; beside such a face, smaller ones are likely
    tile_margin: int = 48  # pixels; a face over twice this was found at the coarser scale
    tile_candidate: float = 0.7  # many tiles of leaves or gravel give many weak candidates

    # Faces rotated by 90 degrees. YuNet detects upside-down ones unaided.
    sideways_large: int = 512  # pixels along the longer side, when a large photo is tried rotated
    sideways_small: int = 320  # and a small one, which is tried only if it has no confident face
    hint: float = 0.3  # the confidence from which a weak candidate is re-detected rotated
    hint_side: int = 24  # pixels; a smaller face could not be recognised anyway

    # Detection. Confidences are the detector's own.
    candidate: float = 0.5  # low, since each candidate is then re-detected in a crop
    covered_sure: float = 0.75  # below this, a weak detection is kept only if it wears a mask
    redetection_slack: float = 0.08  # a re-detection is used even if it scores this much lower
    yunet_side: int = 1280  # pixels searched along the longer side; the time grows with the square
    sure: float = 0.8  # from this confidence, a candidate needs no confirmation by the mesh
    yunet_small_photo: int = 320  # pixels; YuNet misses faces over about 300, so larger get a rerun
    yunet_rerun: float = 0.85  # so does a photo with no face above this: one may fill the frame
    yunet_context: float = 1.6  # the re-detection crop's side over the face's; YuNet's best
    yunet_upright: float = 0.9  # an unoccluded, upright face scores more, and a tilted one less
    yunet_rotation_gain: float = 0.02  # the margin by which a rotated detection must beat upright
    blazeface_context: float = 2.2  # as `yunet_context`
    last_resort: bool = True  # run BlazeFace on a photo in which YuNet finds nobody

    # The mesh, and whether it confirms a weak detection.
    largest_face: int = 224  # pixels kept; no model here reads more
    face_context: float = 1.3  # face sides kept round the centre: enough for a crop at any roll
    mesh_presence: float = 6  # its logit: unoccluded faces have 10 to 35, animals and hands less
    plain_presence: float = 14  # a film negative gets half of this, an upside-down face less
    mesh_agreement: float = 0.15  # the most mean distance to the detector's points, in face sides
    profile_yaw: float = 50  # degrees from which that logit is low for real faces too
    profile_presence: float = 10  # below this logit, the detector's points align a profile better
    profile_turn: float = 0.2  # `Detections.turn`: CFP's frontal faces have under 0.15
    profile_least_yaw: float = 60  # the least yaw, in degrees, that such a face is given
    # YuNet gives dogs up to 0.88, so a second model must confirm a large, frontal face.
    animal_side: int = 48  # pixels; a smaller person's face scores low with every model
    animal_turn: float = 25  # degrees of yaw and pitch; so does a face that is turned further
    animal_presence: float = 8  # the mesh's logit, which a dog's stays under
    animal_blazeface: float = 0.8  # BlazeFace's confidence, likewise

    # The occlusion head of `sface`. Errors are in pixels of the aligned crop.
    realign_yaw: float = 35  # degrees from which it aligns better than the mesh and the detector
    realign_error: float = 4  # or else, the landmark shift that it must predict
    realign_coverage: float = 0.15  # or a patch's occluded share, which misalignment understates
    settled_error: float = 3  # realign until the shift is below this; one pass corrects only part
    most_passes: int = 5  # for one face; a tilted one in a mask can need them all
    least_norm: float = 5.0  # of an embedding: faces have 9 to 14, mosaics and hands under 5
    # The head is confident of real occlusion, but not of fur. So a weak detection is kept if its
    # embedding's norm plus its occlusion logit reaches this. Dogs get about 8 at most.
    distinct: float = 9.0

    # Quality. Past these limits, strangers outscore good photos of one person.
    smallest_crop: int = 26  # the photo's pixels across the aligned crop: about 8 between the eyes
    least_sharpness: float = 0.23  # a Gaussian blur of about a twelfth of the eye distance
    most_clipped: float = 0.6  # of the face,
    eyes_clipped: float = 0.5  # and of the band of its eyes too, since the rest may be a white mask
    least_range: int = 64  # of a whole photo's grey levels; below it they are stretched
    least_contrast: float = 12  # deviation of a face's grey levels; below it they are stretched
    most_grain: float = 0.35  # as `Quality` has it; 19 sharp photos in 20 have less
    dots_blur: float = 0.8  # pixels of the aligned crop
    negative_eyes: float = -0.6  # `Quality.eyes` that suggests a negative; 1 real face in 15 passes
    negative_presence: float = 10  # the least mesh logit once inverted; masked faces may gain too


TUNED = Tuning()
