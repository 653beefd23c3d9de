"""The tracker, on made-up faces that all look alike until they are encoded."""

import math
import weakref

import numpy as np
import pytest

import facesig as fs
from facesig.faces.boxes import Detection
from facesig.faces.mesh import Pose
from facesig.matchers.pool import Pool
from facesig.media.video import Frame
from facesig.workflows.find.tracking import Tracker

PEOPLE = "abcd"
TEXTURE = np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)


class Run:
    """Each frame is a list of `(who, x)`. "?" can't be told, and "~" is an unknown profile."""

    def __init__(self, frames, step=0.2):
        self.encoded, self.tracks, self.most_frames = 0, [], 0
        tracker, alive = Tracker(self.encode, self.margins), []
        for number, faces in enumerate(frames):
            pixels = np.zeros((40, 400, 3), np.uint8)
            for _, x in faces:
                pixels[:, x : x + 40] = TEXTURE
            detections = [Detection((x, 0, x + 40, 40), 0.9, who) for who, x in faces]
            tracker.see(Frame(number * step, (number + 1) * step, pixels), detections)
            self.take(tracker, (number + 1) * step)
            alive = [one for one in (*alive, weakref.ref(pixels)) if one() is not None]
            self.most_frames = max(self.most_frames, len(alive))
        tracker.finish()
        self.take(tracker, math.inf)

    def take(self, tracker, now):
        while track := tracker.pop_ended(now):
            mean = track.pool.signature().features[0, 0]
            who = "".join(name for name, share in zip(PEOPLE + "~", mean, strict=True) if share)
            self.tracks.append((who, round(track.start, 1), round(track.end, 1)))
            self.stills = track.stills()

    def encode(self, observations):
        self.encoded += len(observations)
        return [
            None if detection.points == "?" else self.face(detection)
            for _, detection in observations
        ]

    def face(self, detection):
        signature = fs.Signatures([[who == detection.points for who in PEOPLE + "~"]] * np.ones(1))
        return fs.Face(
            detection.box, 0.9, None, Pose(80 * (detection.points == "~"), 0, 0), signature
        )

    def margins(self, face, tracks):
        return list(fs.Matcher().scores(face, tracks)[0] - 0.5)


def in_one_place(script):
    return [[] if who == " " else [(who, 100)] for who in script]


@pytest.mark.parametrize("cut", range(10, 16))
def test_a_cut_is_found_to_the_frame(cut):
    run = Run(in_one_place("a" * cut + "b" * (30 - cut)))
    assert run.tracks == [("a", 0, round(cut * 0.2, 1)), ("b", round(cut * 0.2, 1), 6)]


@pytest.mark.parametrize("stride", [7, 10, 16])
def test_people_who_cross_keep_their_own_tracks(stride):
    places = [(x, 320 - x) for x in range(0, 321, stride)]
    # The one in front hides the other, and the detector's order changes.
    frames = [[("b", y)] + [("a", x)] * (abs(x - y) > 20) for x, y in places]
    frames = [faces[:: 1 if number % 2 else -1] for number, faces in enumerate(frames)]
    end = round(len(frames) * 0.2, 1)
    assert sorted(Run(frames).tracks) == [("a", 0, end), ("b", 0, end)]


def test_people_who_swap_places_at_a_cut_keep_their_own_tracks():
    frames = [[("a", 0), ("b", 200)]] * 12 + [[("b", 0), ("a", 200)]] * 11 + [[("a", 200)]] * 3
    assert sorted(Run(frames).tracks) == [("a", 0, 5.2), ("b", 0, 4.6)]


@pytest.mark.parametrize(
    ("between", "tracks"),
    [("   ", 1), ("     ", 2), ("?" * 10, 1), ("~" * 10, 1), ("?" * 25, 2), ("b" * 10, 2)],
)
def test_an_absence_splits_a_track_and_a_turned_head_does_not(between, tracks):
    run = Run(in_one_place("a" * 9 + between + "a" * 9))
    theirs = [track for track in run.tracks if track[0] == "a"]
    assert len(theirs) == tracks
    assert (theirs[0][1], theirs[-1][2]) == (0, round((18 + len(between)) * 0.2, 1))


def test_a_track_starts_and_ends_on_faces_that_were_told():
    assert Run(in_one_place("???????aaaaaaaaa??")).tracks == [("a", 1.4, 3.2)]


def test_frames_that_stay_long_are_one_track():
    assert Run(in_one_place("aaab"), step=3).tracks == [("a", 0, 9), ("b", 9, 12)]


@pytest.mark.parametrize("who", "a?")
def test_a_long_stay_costs_few_signatures_and_keeps_few_frames(who):
    run = Run(in_one_place(who * 600))
    assert run.encoded < 600 / 8
    assert run.most_frames <= 11
    if who == "a":
        times = [still.time for still in run.stills]
        assert len(times) <= 7
        assert np.diff([0, *times, 120]).max() < 50


def test_a_pool_is_the_mean_of_visible_unit_patches(rng):
    features = rng.normal(size=(8, 3, 16)) * rng.uniform(0.1, 50, (8, 3, 1))
    visible = np.array([[True, row % 2 == 0, row == 0] for row in range(8)])
    features[~visible] = np.nan
    faces = fs.Signatures(features, visible=visible, attributes=rng.normal(size=(8, 4)))
    pool = Pool(faces[:3])
    pool.absorb(Pool(faces[3]))
    pool.absorb(Pool(faces[4:]))
    pooled = pool.signature()
    mean = np.nanmean(features / np.linalg.norm(features, axis=2, keepdims=True), axis=0)
    mean /= np.linalg.norm(mean, axis=1, keepdims=True)
    assert pooled.visible.tolist() == [[True, True, False]]  # once in eight is too seldom
    np.testing.assert_allclose(pooled.features[0, :2], mean[:2], atol=1e-6)
    np.testing.assert_allclose(pooled.attributes[0], faces.attributes.mean(axis=0), atol=1e-6)


def test_a_video_counts_as_one_photo_and_only_it_hides_what_it_seldom_shows():
    frames, photo = [[[1, 0], [1, 0], [1, 0]]] * 8, [[[0, 1], [0, 1], [0, 1]]]
    visible = [[True, row == 0, row == 0] for row in range(8)] + [[True, True, False]]
    faces = fs.Signatures(frames + photo, visible=visible, attributes=[[2.0]] * 8 + [[4.0]])
    pooled = Pool(faces, media=[0] * 8 + [1]).signature()
    assert pooled.visible.tolist() == [[True, True, False]]
    np.testing.assert_allclose(pooled.features[0, :2], [[0.5**0.5] * 2, [0, 1]], atol=1e-6)
    assert pooled.attributes.tolist() == [[3]]
    assert Pool(faces, media=range(9)).signature().visible.all()
