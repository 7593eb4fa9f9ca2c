from banditsweep.algorithms.linucb import LinUCB
from banditsweep.algorithms.models.diagonal_ridge import DiagonalRidge


class ApproxLinUCB(LinUCB):
    """`linucb` with the diagonal of A in place of A, in the mean as well as in the bound.

    Source: the benchmark. A round costs d operations for each arm in place of d².
    """

    regression = DiagonalRidge
