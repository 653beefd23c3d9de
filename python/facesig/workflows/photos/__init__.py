"""From many files to their faces, for every other job."""
