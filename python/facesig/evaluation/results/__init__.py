"""A result, the files that it is saved in, and how saved results are lined up for `compare`."""
