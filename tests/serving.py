"""Runs `facesig serve` as a process of its own, on a free port of loopback."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import requests

# Starts the program as `python -m facesig` does, with some of the server's limits changed.
PROGRAM = """
from facesig.__main__ import main
from facesig.server import limits
vars(limits).update({})
main()
"""


class Server:
    def __init__(self, process, gallery):
        self.process, self.gallery, self.log = process, gallery, ""
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", self.log)):
            line = process.stdout.readline()
            assert line, self.log
            self.log += line
        self.url, self.port = found[0], int(found[1])

    def post(self, route, *images, headers=None, **fields):
        """Give the status and the reply. Several images are sent as image1, image2 and so on."""
        names = [f"image{n}" for n in range(1, len(images) + 1)] if images[1:] else ["image"]
        files = dict(zip(names, images, strict=False))
        url = f"{self.url}/v1/vision/face{route}"
        reply = requests.post(url, fields, files=files, headers=headers, timeout=60)
        assert reply.json()["success"] is (reply.status_code == 200)
        return reply.status_code, reply.json()

    def names(self, image, **fields):
        return [one["userid"] for one in self.post("/recognize", image, **fields)[1]["predictions"]]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def end(self, signal):
        """Give the exit code."""
        self.process.send_signal(signal)
        self.log += self.process.communicate(timeout=60)[0]
        return self.process.returncode


@contextmanager
def serving(gallery, key="", **limits):
    words = [sys.executable, "-c", PROGRAM.format(limits), "serve", gallery, "--port", "0"]
    env = os.environ | {"FACESIG_API_KEY": key, "FACESIG_CACHE": str(gallery.parent / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, env=env, **pipes) as process:
        try:
            yield Server(process, gallery)
        finally:
            process.kill()
