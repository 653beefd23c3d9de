"""What a method is given: photos under a condition, and the signatures made of them."""
