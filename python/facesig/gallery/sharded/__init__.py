"""Splits a gallery into shards, each an ordinary gallery on disk.

Every entry gets the next serial number, which is never used again. That is its slot in the whole
gallery, and it lives in shard `serial % shards`. docs/gallery-format.md has the files.
"""
