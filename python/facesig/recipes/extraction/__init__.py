"""The Extractor: its scheduler, its choice of device, and the faces that it gives."""
