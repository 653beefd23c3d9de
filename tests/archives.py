"""An archive of made-up people's photos, and what a user does with it."""

import csv
from pathlib import Path

import numpy as np

import facesig as fs
from facesig.datasets.folders import find_photos
from facesig.workflows.cluster import cluster_photos
from facesig.workflows.cluster.names_file import write_names
from facesig.workflows.cluster.sorting import Person, sort_faces
from facesig.workflows.naming import enrol_tagged, read_tagged
from facesig.workflows.photos.extraction import extract_cached
from portraits import CALIBRATION, Portraits, draw


class Archive:
    """A photo's name begins with its person's number."""

    def __init__(self, folder):
        self.photos, self.csv = folder / "photos", folder / "names.csv"
        self.sorted, self.gallery = (
            folder / "sorted",
            fs.Gallery.open(folder / "gallery", create=True),
        )
        self.extractor, self.shots = Portraits().extractor(), 0

    def add(self, counts):
        for person, count in counts.items():
            for _ in range(count):
                self.shots += 1
                draw(self.photos / f"{person}-{self.shots}.png", person, self.shots)

    def cluster(self):
        photos = extract_cached(self.extractor, find_photos([self.photos]), cache=None)
        return cluster_photos(photos, self.gallery)

    def people(self):
        groups = self.cluster().groups
        return [(g.label, "".join(m.path.name[0] for m in g.members)) for g in groups]

    def sort(self, **options):
        groups = self.cluster().groups
        people = [Person([m[:2] for m in g.members], g.label, g.number) for g in groups]
        sort_faces(self.sorted, people, searched=[self.photos], **options)
        folders = (path for path in self.sorted.iterdir() if path.is_dir())
        return {f.name: "".join(sorted(file.name[0] for file in f.iterdir())) for f in folders}

    def list(self, names=None):
        """Write the names file, type in some names by group, and give its groups and names."""
        write_names(
            self.csv, self.cluster(), None, gallery=self.gallery.path, searched=[self.photos]
        )
        rows = list(csv.reader(self.csv.read_text("utf-8-sig").splitlines()))
        for row in rows:
            row[1] = (names or {}).get(row[0], row[1])
        with self.csv.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return [tuple(row[:2]) for row in rows[1:]]

    def retype(self, old, new):
        self.csv.write_text(self.csv.read_text("utf-8").replace(f",{old},", f",{new},"), "utf-8")

    def enrolled(self):
        """Give each entry's label, and the number of the person in its photo."""
        entries = self.gallery.entries()
        pairs = zip(entries.labels, entries.sources, strict=True)
        return {(label, Path(source).name[0]) for label, source in pairs}

    def enrol(self, path, name=None):
        (tagged,), _ = read_tagged([path], self.gallery, name=name)
        rows = enrol_tagged(self.gallery, tagged, self.extractor)
        return sorted({(row.label, row.path.name[0], row.status) for row in rows})


def face(vector, box=(0, 0, 9, 9)):
    signature = fs.Signatures([vector], calibration=CALIBRATION)
    return fs.Face(box, 1, np.zeros((5, 2)), fs.faces.mesh.Pose(0, 0, 0), signature)
