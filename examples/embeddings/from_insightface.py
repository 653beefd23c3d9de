"""InsightFace's embeddings go in as they are: normalised or not, in a list or an array."""

import numpy as np

import facesig as fs

# Stand-ins for [app.get(bgr)[0].embedding for bgr in photos], where app is your FaceAnalysis.
ada, bo, stranger = np.random.default_rng(0).standard_normal((3, 512), np.float32)

gallery = fs.Gallery()
gallery.add(fs.Signatures([ada, bo], recipe="buffalo_l"), labels=["Ada", "Bo"])
probes = fs.Signatures([bo, stranger], recipe="buffalo_l")
print(gallery.identify(probes, threshold=0.4))  # ['Bo', None]; the threshold is a cosine
