from banditsweep.algorithms.lints import LinTS
from banditsweep.algorithms.models.diagonal_ridge import DiagonalRidge


class ApproxLinTS(LinTS):
    """`lints` with the diagonal of A in place of A, in the mean as well as in the draw.

    Source: the benchmark.
    """

    regression = DiagonalRidge
