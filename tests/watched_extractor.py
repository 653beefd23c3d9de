"""An extractor that tells what Ray's workers do with it. They import this module too."""

import os

import facesig as fs


class WatchedExtractor(fs.Extractor):
    """Notes in a folder each loading of the models, and dies once, in the middle of a task."""

    def __init__(self, notes):
        super().__init__(device="cpu")
        self.notes = notes

    def __getstate__(self):
        return super().__getstate__() | {"notes": self.notes}

    def extract_many(self, photos, **options):
        with (self.notes / f"{os.getpid()}.log").open("a") as log:
            print("warm" if hasattr(self, "used") else "cold", file=log)
        self.used = True
        for done, photo in enumerate(super().extract_many(photos, **options)):
            if done == 1 and not (self.notes / "died").exists():
                (self.notes / "died").touch()
                os._exit(9)
            yield photo
