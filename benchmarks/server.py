"""Measure `facesig serve`: ./run bench server {latency,throughput,load} DATA

DATA holds videos/ and orl/. The server listens on a free port of loopback, and shares the cores
with its clients.
"""

import argparse
import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _tables import print_table
from _timing import in_turn, timed
from numpy.typing import NDArray
from PIL import Image
from urllib3 import encode_multipart_formdata

import facesig as fs
from facesig.decision import margins
from facesig.media.decode import decode
from facesig.media.video import Video
from facesig.networks.models import download_folder

CLIENTS = 64  # of the load test
WRITERS, RESIDENTS = 8, 16  # of ORL's people; the others are strangers
# The load test's requests, in per cent. Most are cheap, so that 20,000 take a few minutes.
MIX = {"face": 10, "no face": 5, "no photo": 45, "list": 40}
LONGEST = 900  # seconds after which the load test stops


class Server(NamedTuple):
    pid: int
    port: int
    gallery: Path

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) / 1000


class Client(HTTPConnection):
    def __init__(self, server: Server) -> None:
        super().__init__("127.0.0.1", server.port, timeout=60)

    def post(self, route: str, image: bytes | None = None, **fields: Any) -> dict[str, Any]:
        body, kind = encode_multipart_formdata(fields | ({"image": ("a", image)} if image else {}))
        self.request("POST", f"/v1/vision/face/{route}", body, {"Content-Type": kind})
        reply = self.getresponse()
        return json.load(reply) | {"status": reply.status}

    def names(self, image: bytes) -> list[str]:
        return [face["userid"] for face in self.post("recognize", image)["predictions"]]


@contextmanager
def serving() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        gallery = Path(scratch, "people.gallery")
        words = [sys.executable, "-m", "facesig", "serve", gallery, "--port", "0"]
        env = os.environ | {"FACESIG_CACHE": scratch, "FACESIG_API_KEY": ""}
        # `delete` purges the signature cache, so the server gets its own, with the usual models.
        download_folder().mkdir(parents=True, exist_ok=True)
        Path(scratch, download_folder().name).symlink_to(download_folder().resolve())
        with subprocess.Popen(words, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                line = next(line for line in process.stderr if "serving at" in line)
                yield Server(process.pid, int(re.findall(r"\d+", line)[-1]), gallery)
            finally:
                process.terminate()


def jpeg(pixels: NDArray[np.uint8]) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def portrait(data: Path, person: int, shot: int) -> bytes:
    pixels = decode(data / f"orl/s{person + 1}/{shot}.pgm")
    return jpeg(np.pad(pixels, ((16, 16), (16, 16), (0, 0)), "edge"))


def vga_frames(data: Path, server: Server) -> list[bytes]:
    """Give frames of every clip, and enrol the first of them and ORL's people."""
    frames = []
    for path in sorted((data / "videos").glob("*.mkv")):
        with Video(path) as video:
            frames += [jpeg(frame.pixels) for frame in video.frames(0.2)]
    with closing(Client(server)) as client:
        for person, image in enumerate([*(portrait(data, n, 1) for n in range(40)), frames[0]]):
            client.post("register", image, userid=str(person))
    return frames


def latency(data: Path, server: Server, _: int) -> None:
    frames, extractor = vga_frames(data, server), fs.Extractor()
    gallery, client = fs.Gallery.open(server.gallery), Client(server)

    def bare(number: int) -> None:
        faces = extractor.extract(frames[number])
        gallery.decide(fs.Signatures.concat(face.signature for face in faces))

    ours, served = in_turn([bare, lambda number: client.names(frames[number])], len(frames) - 1)
    row = [f"{1000 * seconds:.1f} ms" for seconds in (ours, served, served - ours)]
    print_table("One VGA photo", ["extract and decide", "served", "more"], [row], text=0)


def throughput(data: Path, server: Server, _: int) -> None:
    frames, extractor = vga_frames(data, server), fs.Extractor()

    def client(first: int) -> None:
        with closing(Client(server)) as own:
            for frame in frames[first::8]:
                own.names(frame)

    with ThreadPoolExecutor(8) as clients:
        bare, served = in_turn(
            [
                lambda _: list(extractor.extract_many(frames)),
                lambda _: list(clients.map(client, range(8))),
            ],
            3,
        )
    row = f"{len(frames) / bare:.0f}", f"{len(frames) / served:.0f}", f"{bare / served:.2f}"
    print_table("VGA photos a second", ["extract_many", "eight clients", "ratio"], [row], text=0)


def distinct_people(data: Path) -> list[bytes]:
    """Leave out those whom the match rule confuses, so any wrong name is the server's."""
    photos = [portrait(data, person, 1) for person in range(40)]
    faces = fs.Signatures.concat(p.faces[0].signature for p in fs.Extractor().extract_many(photos))
    alike = np.tril(margins(faces, faces) > 0, -1).any(axis=1)
    return [photo for photo, confused in zip(photos, alike, strict=True) if not confused]


def load(data: Path, server: Server, requests: int) -> None:
    """Check every answer, while some clients each register and delete a person of their own."""
    photos = distinct_people(data)
    empty, deadline = jpeg(np.full((48, 64, 3), 90, np.uint8)), time.monotonic() + LONGEST
    residents = {str(person) for person in range(WRITERS, WRITERS + RESIDENTS)}
    with closing(Client(server)) as first:
        for name in residents:
            first.post("register", photos[int(name)], userid=name)

    def checks(number: int) -> Iterator[tuple[str, bool]]:
        """Make one client's requests, and give the kind of each, and whether it was right."""
        client, rng, own = Client(server), random.Random(number), str(number)
        while number < WRITERS:
            yield "register", client.post("register", photos[number], userid=own)["success"]
            yield "face", client.names(photos[number]) == [own]
            yield "list", own in client.post("list")["faces"]
            yield "delete", client.post("delete", userid=own)["removed"] == 1
            yield "face", client.names(photos[number]) == ["unknown"]
            yield "list", own not in client.post("list")["faces"]
        while True:
            (kind,), person = (
                rng.choices(list(MIX), list(MIX.values())),
                rng.randrange(WRITERS, len(photos)),
            )
            if kind == "face":
                name = str(person) if str(person) in residents else "unknown"
                yield kind, client.names(photos[person]) == [name]
            elif kind == "no face":
                yield kind, client.names(empty) == []
            elif kind == "no photo":
                yield kind, client.post("recognize", rng.randbytes(20_000))["status"] == 400
            else:
                yield kind, residents <= set(client.post("list")["faces"])

    results: list[tuple[str, bool]] = []
    memory: list[float] = []

    def run(number: int) -> None:
        for result in checks(number):
            results.append(result)
            if len(results) % 100 == 0:
                memory.append(server.megabytes())
            if len(results) >= requests or time.monotonic() > deadline:
                return

    with ThreadPoolExecutor(CLIENTS) as clients:
        _, seconds = timed(list, clients.map(run, range(CLIENTS)))
    sent, wrong = (
        Counter(kind for kind, _ in results),
        Counter(k for k, right in results if not right),
    )
    rows = [(kind, count, wrong[kind]) for kind, count in sent.most_common()]
    print_table(f"{len(results):,} requests in {seconds:.0f} s", ["kind", "sent", "wrong"], rows)
    fifths = [f"{max(part):.0f} MB" for part in np.array_split(memory, 5)]
    print("\nthe server's peak memory in each fifth of the run:", ", ".join(fifths))


def main() -> None:
    jobs = {job.__name__: job for job in (latency, throughput, load)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--requests", type=int, default=20_000, help="for `load`")
    given = parser.parse_args()
    with serving() as server:
        jobs[given.job](given.data, server, given.requests)


if __name__ == "__main__":
    main()
