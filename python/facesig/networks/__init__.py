"""Pretrained models: their records, their downloads, and how and where a network runs."""
