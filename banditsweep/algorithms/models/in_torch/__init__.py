"""Networks on autograd: the user's own, any with a loss of the user's own, and all on a GPU."""
