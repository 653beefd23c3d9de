"""One module for each kind of benchmark: which trials it runs, and how they are scored."""
