from banditsweep.algorithms.neural import NeuralPolicy


class Greedy(NeuralPolicy):
    """Plays argmax f and never explores on purpose.

    The control that the adaptive-noise paper lacks: what a rule gains over this is what its exploration
    is worth.
    """

    uses_pulls = False
