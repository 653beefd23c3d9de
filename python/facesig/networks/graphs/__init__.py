"""Networks as plain data: reading their files, and rewriting them."""
