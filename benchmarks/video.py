"""Measure `facesig find`: ./run bench video {clips,strangers,live,lfw,speed,memory} DATA

DATA holds videos/ with its people.csv, and for `strangers` and `lfw` the sets that they name.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from itertools import chain, islice, product
from pathlib import Path

import av
import cv2
import numpy as np
from _tables import print_table
from numpy.typing import NDArray
from PIL import Image

import facesig as fs
from facesig.datasets import read_lfw
from facesig.faces.boxes import side_of
from facesig.matchers.pool import Pool
from facesig.media.decode import decode
from facesig.media.picture import reduced
from facesig.media.video import Video
from facesig.training.samples import some_of_each
from facesig.workflows.find import find, wanted
from facesig.workflows.find.matching import TrackMatcher

Pixels = NDArray[np.uint8]

SMALL_SIDE = 42  # pixels along the box of a distant face
NEVER_NAMED = 0.3  # a score far under any video's threshold
QUANTISER = "33"  # of H.264: coarse, as a security camera's is


def judge(known: fs.Signatures, extractor: fs.Extractor) -> TrackMatcher:
    gallery = fs.Gallery()
    gallery.add(known)
    return TrackMatcher(gallery, extractor.recipe.calibration, fs.Matcher(), None, None)


def frames(path: Path, every: float) -> list[Pixels]:
    with Video(path) as video:
        return [frame.pixels for frame in video.frames(every)]


def clips_people(data: Path) -> dict[Path, str]:
    with (data / "videos/people.csv").open() as file:
        return {data / "videos" / row["clip"]: row["person"] for row in csv.DictReader(file)}


def clips(data: Path, recipe: str, every: float) -> None:
    """Search all the clips for a frame from each `every` seconds of every clip."""
    people, extractor = clips_people(data), fs.Extractor(recipe)
    known = []
    for clip in people:
        for pixels in frames(clip, every):
            try:
                known.append((clip, wanted(pixels, extractor).get([0])))
            except fs.FacesigError as error:
                print(f"a frame of {clip.name}: {error}")
    # Tracks don't depend on who is looked for, and this threshold lets every one through.
    tracks = list(find(known[0][1], people, extractor=extractor, threshold=-9))
    print(f"{len(known)} frames as the known photo; {len(tracks)} tracks")
    results: dict[str, list[tuple[float, float]]] = {}
    perfect = 0
    for source, face in known:
        deciding, best = judge(face, extractor), {}
        for track in tracks:
            made = deciding.track(track.signature, 0, 0)
            margin = made.score - made.threshold, made.score
            best[track.path] = max(margin, best.get(track.path, margin))
        for clip, margin in best.items():
            own = "their other clips" if people[clip] == people[source] else "others' clips"
            results.setdefault("the frame's own clip" if clip == source else own, []).append(margin)
        found = {clip for clip, (margin, _) in best.items() if margin >= 0}
        perfect += found == {clip for clip in people if people[clip] == people[source]}
    print(f"{perfect} of the frames find all of their person's clips and no other\n")
    print("| searched | pairs | found | scores | margins |\n|---|--:|--:|--:|--:|")
    for kind, pairs in results.items():
        margins, scores = np.array(pairs).T
        print(
            f"| {kind} | {len(pairs)} | {(margins >= 0).sum()} | {scores.min():.2f} to "
            f"{scores.max():.2f} | {margins.min():+.2f} to {margins.max():+.2f} |"
        )


def live(data: Path, recipe: str) -> None:
    """Watch each clip as a stream, with one frame of each person in turn as the known photo."""
    people, extractor = clips_people(data), fs.Extractor(recipe)
    delays: dict[tuple[str, str], list[float]] = {}
    for person, source in {person: clip for clip, person in people.items()}.items():
        finder = fs.Finder(frames(source, 60)[0], extractor=extractor)
        for clip in people:
            now = 0.0

            def camera(clip: Path = clip) -> Iterable[tuple[float, Pixels]]:
                nonlocal now
                with Video(clip) as video:
                    for now, _, pixels in video.frames(1 / 15):
                        yield now, pixels

            for seen in finder.watch(camera(), arrivals=True, strangers=True):
                if seen.end is None:
                    shown = "the known person" if people[clip] == person else "a stranger"
                    told = "the known person" if seen.match else "a stranger"
                    delays.setdefault((shown, told), []).append(now)
    rows = [(*key, len(some), f"{max(some):.1f} s") for key, some in sorted(delays.items())]
    print_table("Arrivals", ["the clip shows", "announced as", "count", "latest"], rows, text=2)


def bursts(
    extractor: fs.Extractor, folder: Path, each: int, *, small: bool
) -> tuple[fs.Signatures, list[str]]:
    """Give `each` faces of every person. Small ones look as distant faces do in a video."""
    samples = some_of_each(folder, each)
    sources = [sample.source for sample in samples]
    if small:
        some = extractor.extract_many(sources[:: -(-len(samples) // 30)], limit=1)
        scale = SMALL_SIDE / np.median([side_of(f.box) for photo in some for f in photo.faces])
        sources = [partial(filmed, source, float(scale)) for source in sources]
    found = [
        (photo.faces[0].signature, sample.person)
        for sample, photo in zip(samples, extractor.extract_many(sources, limit=1), strict=True)
        if photo.faces and not photo.faces[0].flaw
    ]
    return fs.Signatures.concat(face for face, _ in found), [name for _, name in found]


def filmed(source: Path, scale: float) -> Pixels:
    rgb = reduced(decode(source), scale)[0]
    height, width = (side // 2 * 2 for side in rgb.shape[:2])
    encoder = av.VideoCodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.options, encoder.thread_count = {"qp": QUANTISER, "preset": "veryfast"}, 1
    frame = av.VideoFrame.from_ndarray(rgb[:height, :width].copy(), format="rgb24")
    (packet,) = encoder.encode(frame) + encoder.encode(None)
    decoder = av.VideoCodecContext.create("h264", "r")
    (shown,) = decoder.decode(packet) + decoder.decode(None)
    return np.asarray(shown.to_ndarray(format="rgb24"), np.uint8)


def strangers(data: Path, recipe: str) -> None:
    """Take half of a person's photos as a track, and each of the others as the known photo."""
    extractor = fs.Extractor(recipe)
    rows = []
    sets = ("grimace", 10), ("orl", 10), ("pointing04", 18)
    for small, (name, each) in product((False, True), sets):
        faces, labels = bursts(extractor, data / name, each, small=small)
        names, people = np.unique(labels, return_inverse=True)
        pooled = np.arange(len(faces)) % 2 == 0
        members = [np.flatnonzero(pooled & (people == one)) for one in range(len(names))]
        growing = [
            fs.Signatures.concat(Pool(faces[own[: n + 1]]).signature() for n in range(len(own)))
            for own in members
        ]
        tracks = [pools[-1] for pools in growing]
        found, early, as_photos = [], [], []
        for face in faces[np.flatnonzero(~pooled)]:
            deciding, gallery = judge(face, extractor), fs.Gallery()
            gallery.add(face)
            found.append([deciding.track(track, 0, 0).match for track in tracks])
            early.append([named_early(deciding, face, pools) for pools in growing])
            as_photos.append([one.match for one in gallery.decide(fs.Signatures.concat(tracks))])
        own = people[~pooled, None] == np.arange(len(names))
        at_end, sooner, as_photo = np.array(found), np.array(early), np.array(as_photos)
        shares = (f"{named[own].mean():.1%}" for named in (at_end, sooner))
        wrong = (named[~own].sum() for named in (at_end, sooner, at_end | sooner, as_photo))
        rows.append((name + ", small" * small, *shares, f"{(~own).sum():,}", *wrong))
    head = ["set", "own tracks named", "early", "strangers' tracks", "named at their end", "early"]
    print_table("Tracks", [*head, "either", "with a photo's threshold"], rows)


def named_early(deciding: TrackMatcher, known: fs.Signatures, pools: fs.Signatures) -> bool:
    """Whether a live stream would name a track after any of its faces."""
    worth = np.flatnonzero(fs.Matcher().scores(pools, known)[:, 0] > NEVER_NAMED)
    return any(deciding.track(pools[row], 0, 0, early=True).match for row in worth)


def lfw(data: Path, recipe: str) -> None:
    """Search one photo for a person who is known from another time and place."""
    pairs, extractor = read_lfw(data / "lfw"), fs.Extractor(recipe)
    rows = np.c_[pairs.reference, pairs.probe][pairs.same & (pairs.fold == 0)]
    needed = np.unique(rows).tolist()
    photos = extractor.extract_many((pairs.samples[row].source for row in needed), limit=1)
    faces = dict(zip(needed, (photo.faces[0].signature for photo in photos), strict=True))
    results: dict[str, list[tuple[float, bool]]] = {}
    for known, probe in rows.tolist():
        deciding, face = judge(faces[known], extractor), faces[probe]
        for kind, made in {
            "one photo": deciding.photo(face, 1)[0],
            "30 photos": deciding.photo(face, 30)[0],
            "up to five minutes of video": deciding.track(face, 300, 0),
            "an hour of video": deciding.track(face, 3600, 0),
        }.items():
            results.setdefault(kind, []).append((made.threshold, made.match))
    print(f"| searched | needs | of {len(rows)} found |\n|---|--:|--:|")
    for kind, decisions in results.items():
        thresholds, found = np.array(decisions).T
        print(f"| {kind} | {np.median(thresholds):.3f} | {found.mean():.1%} |")


def write(path: Path, pictures: Iterable[Pixels], rate: int, *, times: int = 1) -> Path:
    """Encode the pictures once, and repeat their packets."""
    with av.open(str(once := path.with_suffix(".once.mp4")), "w") as file:
        stream = file.add_stream("libx264", rate=rate, options={"preset": "veryfast"})
        pictures = iter(pictures)
        first = next(pictures)
        stream.height, stream.width = first.shape[:2]
        for count, pixels in enumerate(chain([first], pictures), 1):  # noqa: B007
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())
    with av.open(str(path), "w") as file:
        for turn in range(times):
            with av.open(str(once)) as source:
                if not turn:
                    copy = file.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        shift = int(Fraction(turn * count, rate) / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = copy
                        file.mux(packet)
    return path


def command(known: Path, path: Path, recipe: str, *more: object) -> tuple[list[dict], float, float]:
    """Run the whole program, uncached. Give its rows, its seconds, and its peak megabytes."""
    words = [sys.executable, "-m", "facesig", "find", known, path, "--recipe", recipe, *more]
    start = time.perf_counter()
    with subprocess.Popen(
        [*map(str, words), "--format", "json", "--no-cache"], stdout=subprocess.PIPE
    ) as child:
        rows = list(map(json.loads, child.stdout))
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit("facesig find failed")
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return rows, time.perf_counter() - start, usage.ru_maxrss / unit


def length(path: Path) -> float:
    with Video(path) as video:
        return video.duration or 0.0


def first_frame(clip: Path, folder: Path) -> Path:
    Image.fromarray(frames(clip, 60)[0]).save(folder / "known.png")
    return folder / "known.png"


def speed(data: Path, recipe: str) -> None:
    """Time the program against the length of what it searches."""
    paths = sorted((data / "videos").glob("*.mkv"))

    def wall(columns: int, rows: int) -> Iterable[Pixels]:
        """Three seconds of 1080p, in which clips play side by side, forwards and then back."""
        size = 1920 // columns, 1080 // rows
        reels = [frames(path, 1 / 30)[:45] for path in paths[: columns * rows]]
        for step in chain(range(45), range(44, -1, -1)):
            tops = (reel[step][:360] for reel in reels)
            tiles = iter([cv2.resize(top, size, interpolation=cv2.INTER_AREA) for top in tops])
            yield np.vstack([np.hstack(list(islice(tiles, columns))) for _ in range(rows)])

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        known = first_frame(paths[0], folder)
        cases = {
            "the shortest clip": min(paths, key=length),
            "all ten clips": data / "videos",
            "1080p, one face": write(folder / "one.mp4", wall(1, 1), 30, times=10),
            "1080p, nine small faces": write(folder / "nine.mp4", wall(3, 3), 30, times=10),
        }
        print("| video | plays for | searched in | times as fast | rows |\n|---|--:|--:|--:|--:|")
        for name, path in cases.items():
            plays = sum(map(length, paths)) if path.is_dir() else length(path)
            rows, seconds, _ = command(known, path, recipe)
            ratio = plays / seconds
            print(f"| {name} | {plays:.1f} s | {seconds:.1f} s | {ratio:.1f} | {len(rows)} |")


def memory(data: Path, recipe: str) -> None:
    """Compare the peak memory of a minute and of an hour, with one face on screen throughout."""
    clip = min((data / "videos").glob("*.mkv"))
    some = [cv2.resize(one, (320, 240), interpolation=cv2.INTER_AREA) for one in frames(clip, 0.2)]
    loop = some[:10] + some[:10][::-1]  # four seconds, at five frames a second
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        known, page = first_frame(clip, folder), folder / "page.html"
        print("| minutes | peak memory | appearances | page |\n|--:|--:|---|--:|")
        for minutes in (1, 60):
            path = write(folder / "long.mkv", loop, 5, times=15 * minutes)
            rows, _, megabytes = command(known, path, recipe, "--report", page)
            spans = ", ".join(f"{row['start']:.0f} to {row['end']:.0f} s" for row in rows)
            size = page.stat().st_size / 1e3
            print(f"| {minutes} | {megabytes:.0f} MB | {spans} | {size:.0f} kB |")


def main() -> None:
    jobs: dict[str, Callable[[Path, str], None]] = {
        "clips": lambda data, recipe: clips(data, recipe, given.every),
        **{job.__name__: job for job in (strangers, live, lfw, speed, memory)},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipe", default="sface")
    parser.add_argument("--every", type=float, default=1 / 120, help="seconds, for `clips`")
    given = parser.parse_args()
    jobs[given.job](given.data, given.recipe)


if __name__ == "__main__":
    main()
