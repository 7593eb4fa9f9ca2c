class Plots:
    pass
