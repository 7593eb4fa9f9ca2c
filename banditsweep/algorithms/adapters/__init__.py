"""The user's own algorithms, as the round loop plays them."""
