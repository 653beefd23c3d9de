"""An extractor that tells what Ray's workers do with it. They import this module too."""

import os

import facesig as fs


class WatchedExtractor(fs.Extractor):
    """Notes in a folder each loading of the models, and dies once, when it has read `fatal`."""

    def __init__(self, notes, fatal):
        super().__init__(device="cpu")
        self.notes, self.fatal = notes, fatal

    def __getstate__(self):
        return super().__getstate__() | {"notes": self.notes, "fatal": self.fatal}

    def extract_many(self, photos, **options):
        with (self.notes / f"{os.getpid()}.log").open("a") as log:
            print("cold" if self._encoder is None else "warm", file=log)
        for photo in super().extract_many(photos, **options):
            if photo.path == self.fatal and not (self.notes / "died").exists():
                (self.notes / "died").touch()
                os._exit(9)
            yield photo
