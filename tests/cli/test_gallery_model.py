"""Random runs of the gallery's commands, against a dictionary of each face's name."""

import itertools
import random

import numpy as np
import pytest

import facesig as fs
from cli_runner import run
from facesig.cli import options
from galleries import all_bytes, quick_folder
from portraits import Portraits, caption, draw, features, pixels


def rows(*words):
    result = run(*words, "--format", "json")
    assert result.code == 0, result.err
    return result.rows


class World:
    """A user's folders, and what the gallery must hold. A face is a person and a shot."""

    def __init__(self, root, seed, shards):
        self.root, self.draw, self.shards = root, random.Random(seed), shards
        self.numbers = itertools.count()
        self.gallery = root / "gallery"
        self.names, self.files = {}, {}  # by face
        self.erased, self.seen = [], {}  # bytes that must be gone; each person's cached faces
        self.backup = None

    def new_name(self):
        return f"<Person {next(self.numbers)}>"

    def shoot(self, person, file):
        face = person, next(self.numbers)
        draw(file, *face)
        self.seen.setdefault(person, []).append(face)
        return face

    def enrol(self):
        statuses = {
            row["status"] for row in rows("enroll", self.gallery, self.root / "known", *self.shards)
        }
        return "skipped" in statuses

    def somebody(self):
        """Give a face, and all the faces of its person."""
        face = self.draw.choice(sorted(self.names))
        return face, [other for other in self.names if other[0] == face[0]]

    def add_person(self):
        person, name = next(self.numbers), self.new_name()
        for number in range(self.draw.randint(1, 3)):
            file = self.root / "known" / name / f"{number}.png"
            face = self.shoot(person, file)
            self.names[face], self.files[face] = name, file
        assert not self.enrol()

    def add_photo(self):
        face, _ = self.somebody()
        file = self.files[face].with_name(f"new {next(self.numbers)}.png")
        new = self.shoot(face[0], file)
        self.names[new], self.files[new] = self.names[face], file
        assert not self.enrol()

    def slip_and_repair(self):
        file = self.files[self.somebody()[0]].with_name("slip.png")
        slip, name = self.shoot(next(self.numbers), file), self.new_name()
        assert self.enrol()
        self.check()
        (self.root / "known" / name).mkdir()
        self.names[slip], self.files[slip] = name, file.rename(self.root / "known" / name / "1.png")
        assert not self.enrol()

    def move_folder(self):
        (face, theirs), name = self.somebody(), self.new_name()
        folder = self.files[face].parent.rename(self.root / "known" / name)
        self.erased += [self.names[face].encode()]
        for one in theirs:
            self.names[one], self.files[one] = name, folder / self.files[one].name
        assert not self.enrol()

    def move_by_name(self):
        (_, theirs), name = self.somebody(), self.new_name()
        for one in theirs:
            rows("enroll", self.gallery, self.files[one], "--name", name)
            self.names[one] = name
            self.check()

    def rename(self):
        (face, theirs), name = self.somebody(), self.new_name()
        rows("rename", self.gallery, self.names[face], name)
        self.names |= dict.fromkeys(theirs, name)

    def edit_metadata(self):
        caption(self.files[self.somebody()[0]], str(next(self.numbers)))
        assert not self.enrol()

    def replace(self):
        face, _ = self.somebody()
        new = self.shoot(face[0], self.files[face])
        self.names[new], self.files[new] = self.names.pop(face), self.files.pop(face)
        assert not self.enrol()

    def identify(self):
        face, _ = self.somebody()
        self.shoot(face[0], probe := self.root / "probe.png")
        assert rows("identify", self.gallery, probe)[0]["label"] == self.names[face]

    def forget(self):
        face, theirs = self.somebody()
        stored = fs.Gallery.open(self.gallery)
        held = stored.get(stored.entries(labels=self.names[face]).ids).features
        rows("forget", self.gallery, self.names[face])
        self.erased += [self.names[face].encode(), self.files[face].parent.name.encode()]
        self.erased += [one.tobytes()[-64:] for one in held]
        self.erased += [features(pixels(*one)).tobytes()[-64:] for one in self.seen[face[0]]]
        for one in theirs:
            del self.names[one]
            self.files.pop(one).unlink()

    def export(self):
        rows("export", self.gallery, self.root / "backup.npz", "--force")
        self.backup = set(self.names)

    def restore(self):
        self.export()
        self.gallery = self.root / f"gallery {next(self.numbers)}"
        rows("import", self.gallery, self.root / "backup.npz", *self.shards)

    def join_an_old_export(self):
        if self.backup and self.backup <= set(self.names):  # or it brings erased faces back
            rows("import", self.gallery, self.root / "backup.npz", "--new-ids")

    def check(self):
        gallery = fs.Gallery.open(self.gallery)
        assert (len(gallery), gallery.check()) == (len(self.names), [])
        if self.names:
            faces = np.array([features(pixels(*face)) for face in self.names])
            found = gallery.range_search(fs.Signatures(faces, recipe="pixels"), 0.999)
            assert [hits.labels.tolist() for hits in found] == [[n] for n in self.names.values()]
        data = all_bytes(self.gallery) + all_bytes(self.root / "cache")
        assert not [trace for trace in self.erased if trace in data]


STEPS = (
    *(World.add_person, World.add_photo, World.slip_and_repair, World.replace, World.edit_metadata),
    *(World.move_folder, World.move_by_name, World.rename, World.identify, World.forget),
    *(World.export, World.restore, World.join_an_old_export),
)


@pytest.mark.parametrize(("seed", "shards"), [(0, ()), (1, ()), (2, ()), (3, ("--shards", 2))])
def test_each_face_has_one_name_and_the_forgotten_are_in_no_file(monkeypatch, seed, shards):
    monkeypatch.setattr(options.Extraction, "extractor", lambda *_: Portraits().extractor())
    with quick_folder() as root:
        monkeypatch.setenv("FACESIG_CACHE", str(root / "cache"))
        world = World(root.resolve(), seed, shards)
        for step in world.draw.sample(STEPS * 4, 4 * len(STEPS)):
            (step if world.names else World.add_person)(world)
            world.check()
