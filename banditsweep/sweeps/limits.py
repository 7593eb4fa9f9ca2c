"""The stated size limits. A sweep past one is refused before anything is expanded."""

ROUNDS = 10_000_000  # in one trial
SEEDS = 100_000
TRIALS = 1_000_000  # in one sweep, search trials included
PROBLEMS = 1_000  # combinations of one data set's axes
POINTS = 100_000  # in one study, or along one axis
TPE_POINTS = 2_000  # its cost grows with the square of this
