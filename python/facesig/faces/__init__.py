"""From a photo to located faces: decoding, detection, the mesh and alignment."""
