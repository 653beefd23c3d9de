"""Reads photos and videos as upright RGB pixels.

`decode.PhotoFile` takes every photo's file the same way: `formats` tells its kind, one of the
`readers` reads its header and then its pixels, and `upright` turns them.
"""
