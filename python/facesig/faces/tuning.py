"""The tuned numbers of finding, judging and reading a face, each with its reason.

Most of them change signatures, so after an edit raise the Extractor's version, which keys the
cache. Numbers that a model or a file format fixes stay beside the code that reads it.
"""

from typing import NamedTuple


class LeastContrast(NamedTuple):
    """What a mark must reach: as a log ratio, and in multiples of the skin's own variation."""

    contrast: float
    shading: float  # its deviation from a plane, just round the mark
    texture: float  # its fine detail, further out: hair and stubble come in crowds


class Tuning(NamedTuple):
    # Large photos.
    large_photo: int = 2560  # pixels along the longer side; a longer JPEG is decoded at half size
    enough_face: int = 80  # pixels there; a smaller face would lose over 0.01 of its own score
    tiles_always: float = 0.25  # the least scale searched: it shows a face of 48 pixels
    tiles_finest: float = 0.5  # shows every face that can be told; for no face or a small one
    tiles_small_face: int = 24  # pixels as searched; beside such a face, smaller ones are likely
    tile_margin: int = 48  # pixels; a face over twice this was plain at the scale before
    tile_candidate: float = 0.7  # many tiles of leaves or gravel give many weak candidates

    # A photo with no surely upright face is also searched on each side. Upside down, YuNet sees it.
    sideways_side: int = 640  # pixels at most, since every photo without a face pays for it

    # Another detector's faces.
    template_box: tuple[int, ...] = (17, 11, 95, 119)  # YuNet's usual box, in the aligned crop
    given_spread: float = 0.25  # of a given box: a face this far from its centre counts for 0.6
    given_fit: float = 0.04  # overlap over union, so discounted: a box may be four times too wide

    # Detection. Confidences are the detector's own.
    candidate: float = 0.5  # low, since a second, closer look follows
    confirmed: float = 0.55  # at either look
    covered_sure: float = 0.75  # from here any cover may explain the doubt; below it, a plain one
    second_look_slack: float = 0.08  # its points are better, so it may be this much less sure
    same_face: float = 0.5  # of the smaller box, so that a box within another is no second face
    yunet_side: int = 1280  # pixels searched along the longer side; the time grows with the square
    yunet_sure: float = 0.8  # from here a candidate needs no other evidence
    yunet_small_photo: int = 320  # pixels; YuNet misses faces over about 300, so larger get a rerun
    yunet_rerun: float = 0.85  # so does a photo with no surer face, as one may fill the frame
    yunet_context: float = 1.6  # face sides in the second look, the framing that YuNet sees best
    yunet_upright: float = 0.9  # a bare, upright face gets more, and a tilted one less
    yunet_rotation_gain: float = 0.02  # over upright, so that chance alone rotates no face
    blazeface_sure: float = 0.75  # as `yunet_sure`
    blazeface_context: float = 2.2  # as `yunet_context`
    cascade_side: int = 640  # as `yunet_side`
    cascade_smallest: int = 40  # pixels of a face there; a smaller one has too few keypoints
    cascade_margin: float = 0.12  # lets the window pass the edge of a tight crop
    cascade_votes: int = 3  # overlapping windows, since a lone one is often no face
    cascade_rotations: tuple[int, ...] = (0, 20, -20)  # degrees; the cascade itself allows about 10
    cascade_kept: tuple[float, float] = (0.8, 1.0)  # of its square, whose sides show background

    # The mesh, and whether it confirms a weak detection.
    largest_face: int = 224  # pixels kept; no model here reads more
    face_context: float = 1.3  # face sides kept from the centre, which holds any turn of the crop
    mesh_presence: float = 6  # its logit: bare faces have 10 to 35, animals and hands less
    plain_presence: float = 14  # a negative gets half of this, and a face upside down still less
    plain_roll: float = 15  # degrees; the mesh reads a tilt that the detector missed as more
    mesh_agreement: float = 0.15  # face sides from the detector's points; further is another thing
    profile_yaw: float = 50  # degrees from which that logit is low for real faces too
    profile_presence: float = 10  # below this logit, the detector's points align a profile better
    profile_turn: float = 0.2  # `Detection.turn`: CFP's frontal faces have under 0.15
    profile_least_yaw: float = 60  # degrees that such a face is taken to have
    # A dog's face may be as sure as 0.88. So a large, frontal one needs a second witness.
    animal_side: int = 48  # pixels; a smaller person's face gets low marks from every model
    animal_turn: float = 25  # degrees of yaw and pitch; so does a turned one
    animal_presence: float = 8  # the mesh's logit, which a dog's stays under
    animal_blazeface: float = 0.8  # BlazeFace's confidence, likewise
    yaw_read: tuple[int, ...] = (0, 30, 47, 54, 58)  # the mesh reads large turns as smaller ones:
    yaw_true: tuple[int, ...] = (0, 32, 60, 75, 90)  # these are the turns that it read so

    # Prominence. Of two people side by side one is always a little nearer the centre, so only
    # the very centre earns much.
    centre_bonus: float = 0.65  # the share of its prominence that a face loses far from there
    centre_spread: float = 0.11  # of the photo's longer side

    # The main face.
    main_lead: float = 1.9  # times the next face's prominence
    main_sure: float = 0.85  # beside a detection as confident as this,
    main_weak: float = 0.8  # one below this is more often a hand than the subject
    group_faces: int = 4  # of about one size, among which the middle one is no more the subject
    group_size: float = 0.75  # of the most prominent face's side, to count as about as large

    # Quality. Past these limits, strangers outscore good photos of one person.
    smallest_crop: int = 26  # the photo's pixels across the aligned crop: about 8 between the eyes
    least_sharpness: float = 0.23  # a Gaussian blur of about a twelfth of the eye distance
    most_clipped: float = 0.6  # of the face,
    eyes_clipped: float = 0.5  # and of the band of its eyes too, since the rest may be a white mask
    dim_level: int = 48  # of a face's brightest parts; below it the networks lose detail
    lit_level: int = 160  # what a dim face is raised to: a usual level
    negative_eyes: float = -0.6  # deviations from the nose's bridge; 1 real face in 15 is above
    negative_gain: float = 3  # in the mesh's logit, which is far higher the right way round
    negative_presence: float = 10  # and as high as a bare face's: a mask can look better inverted

    # Lifting. Lengths are in the mean shape's unit, of which a face is about 2.7 wide.
    depth_cell: float = 0.06  # wider than the gaps between surface points, so there are no holes
    depth_tolerance: float = 0.1  # or a surface would hide itself
    least_facing: float = 0.1  # cosine; a surface seen more nearly edge-on gives only smears

    # The shape model's search. Its threshold was fitted with these, so retrain it after an edit.
    asm_side: int = 640  # as `yunet_side`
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

    # Marks on the skin. Lengths are in eye distances.
    mark_eyes: int = 24  # pixels between the eyes; in a smaller face a mole is less than a pixel
    black_level: int = 12  # added to each level, so that noise in shadow is not taken for contrast
    darkest_skin: float = 0.6  # below the face's median, as a log ratio; darker is hair
    forehead: float = 0.55  # searched above the brows; higher up is mostly hair
    outline: float = 0.09  # kept clear inside the face's outline, where it turns away
    largest_mole: float = 0.055  # radius, about 3.5 mm; a larger spot is a birthmark
    spot_ratio: float = 2.2  # length over width; a longer patch is a line
    scar_ratio: float = 3.0  # the same; what lies between is neither, and is passed over
    shortest_scar: float = 0.18  # about 11 mm, since short lines are everywhere
    widest_scar: float = 0.11  # a wider band is a shadow
    mole: LeastContrast = LeastContrast(0.09, 6.5, 4.0)  # faint, so it needs even skin round it
    birthmark: LeastContrast = LeastContrast(0.2, 5.5, 4.0)  # strong, since shadows are as large
    scar: LeastContrast = LeastContrast(0.13, 4.0, 5.8)  # clear of texture, since hairs are lines


TUNED = Tuning()
