"""DeepFace's embeddings go in as they are: lists of floats."""

import numpy as np

import facesig as fs

# Stand-ins for [DeepFace.represent(path, model_name="Facenet512")[0] for path in paths].
faces = [{"embedding": row} for row in np.random.default_rng(0).normal(size=(3, 512)).tolist()]

signatures = fs.Signatures([face["embedding"] for face in faces], recipe="Facenet512")
gallery = fs.Gallery()
gallery.add(signatures[:2], labels=["Ada", "Bo"])
print(gallery.identify(signatures[1:], threshold=1 - 0.3))  # ['Bo', None]; 0.3 is a cosine distance
