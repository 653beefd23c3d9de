"""Looks after the people in a gallery: renaming, forgetting and importing them."""
