"""Keeps a gallery as several ordinary ones, wherever they run. See docs/gallery-format.md.

Every entry gets the next serial number, which is never used again. That is its slot in the whole
gallery, and it lives in shard `serial % shards`.
"""
