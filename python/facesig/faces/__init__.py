"""From a photo's pixels to located faces: detection, the mesh and alignment."""
