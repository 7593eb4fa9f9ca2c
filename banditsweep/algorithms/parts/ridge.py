"""Ridge regression for a stack, updated one sample at a time with no inversion."""

import numpy as np

from banditsweep.algorithms.parts.backend import Array, Backend

# From this size a copy of the played head costs more than a Python loop over the trials.
_LARGE = 48
# From this size the heads outgrow the cache, and it pays to look for zeros in the context.
_SPARSE = 256


class Regression:
    """`heads` independent regressions on `size` features for each trial, in float64."""

    mean: Array  # θ: [trials, heads, 1, size]

    def __init__(self, xp: Backend, ridge: Array, heads: int, size: int) -> None:
        self.xp, self.heads, self.size = xp, heads, size
        self.noise_size = heads if heads > 1 else size
        self._first_head = xp.arange(len(ridge)) * heads

    def estimate(self, contexts: Array) -> tuple[Array, Array]:
        """θᵀx and √(xᵀA⁻¹x), each [trials, arms], for one head and many contexts or the reverse."""
        raise NotImplementedError

    def update(self, arm: Array, context: Array, reward: Array) -> Array | None:
        """Add a [trials, size] context with its [trials, 1] reward."""
        raise NotImplementedError

    def sample(self, contexts: Array, scale: Array, noise: Array) -> Array:
        """θᵀx for θ ~ N(θ̂, scale² A⁻¹), from standard normal `noise` of shape [trials, `noise_size`]."""
        if self.heads > 1:  # the heads are independent, so each arm's score can be drawn on its own
            mean, deviation = self.estimate(contexts)
            return mean + scale * deviation * noise
        drawn = self.mean[:, 0] + self._spread((scale * noise)[:, None])
        return (contexts @ drawn.mT)[..., 0]

    def _spread(self, noise: Array) -> Array:
        """From N(0, I) to the single head's N(0, A⁻¹)."""
        raise NotImplementedError

    def head_of(self, arm: Array) -> Array:
        return self._first_head + arm if self.heads > 1 else self._first_head


class DiagonalRidge(Regression):
    """Keeps only the diagonal of A."""

    def __init__(self, xp: Backend, ridge: Array, heads: int, size: int) -> None:
        super().__init__(xp, ridge, heads, size)
        table = xp.zeros(2, len(ridge), heads, size, dtype="float64")
        table[1] = 1 / xp.cast(ridge, "float64")[:, :, None]
        self._mean, self._inverse = table
        self.mean = self._mean[:, :, None]
        self._by_head = table.reshape(2, -1, size)

    def estimate(self, contexts: Array) -> tuple[Array, Array]:
        trials = len(contexts)
        variance = ((contexts * contexts) @ self._inverse.mT).reshape(trials, -1)
        return (contexts @ self._mean.mT).reshape(trials, -1), self.xp.sqrt(variance)

    def _spread(self, noise: Array) -> Array:
        return noise * self.xp.sqrt(self._inverse)

    def update(self, arm: Array, context: Array, reward: Array) -> None:
        index = self.head_of(arm)
        mean, inverse = self._by_head[:, index]
        shrink = 1 / (1 + inverse * context * context)
        self._by_head[0, index] = (mean + inverse * reward * context) * shrink
        self._by_head[1, index] = inverse * shrink


class Ridge(Regression):
    """Keeps a square root R of the inverse design matrix, A⁻¹ = RᵀR, by Potter's update. Then
    xᵀA⁻¹x = ‖Rx‖² cannot turn negative on badly scaled features, and Rᵀξ is a draw from N(0, A⁻¹).
    """

    def __init__(self, xp: Backend, ridge: Array, heads: int, size: int) -> None:
        super().__init__(xp, ridge, heads, size)
        trials = len(ridge)
        # R with θ as one more row, so that one product gives both Rx and θᵀx.
        self._large = size >= _LARGE and xp.library is np
        if self._large:  # stored by column, so that a context's zeros can be skipped
            self.table = np.zeros((trials, heads, size, size + 1)).mT
        else:
            self.table = xp.zeros(trials, heads, size + 1, size, dtype="float64")
        diagonal = xp.arange(size)
        self.table[:, :, diagonal, diagonal] = 1 / xp.sqrt(xp.cast(ridge, "float64"))[:, :, None]
        self.root, self.mean = self.table[:, :, :size], self.table[:, :, size:]
        self._by_trial = None if self._large else self.table.reshape(trials, -1, size).mT
        self._by_head = self.table.reshape(-1, size + 1, size)

    def estimate(self, contexts: Array) -> tuple[Array, Array]:
        trials, rows, size = contexts.shape
        if self._large and rows == 1 and size >= _SPARSE:
            products = np.array(
                [_sparse_product(*each) for each in zip(self.table, contexts[:, 0], strict=True)]
            )
        elif self._large and self.heads == 1:
            products = contexts @ self.table[:, 0].mT
        elif not self._large and (rows == 1 or self.heads == 1):
            products = (contexts @ self._by_trial).reshape(trials, -1, size + 1)
        else:
            products = (self.table @ contexts[..., None])[..., 0]
        spread = products[..., :size]
        return products[..., size], self.xp.sqrt(self.xp.linalg.vecdot(spread, spread))

    def _spread(self, noise: Array) -> Array:
        return noise @ self.root[:, 0]

    def update(self, arm: Array, context: Array, reward: Array) -> Array:
        """Returns the rise in yᵀy − θᵀAθ, as [trials, 1]."""
        index = self.head_of(arm)
        if self._large:
            return np.concatenate(
                [self._update_one(*each) for each in zip(index, context, reward, strict=True)]
            )
        table = self.xp.rows(self._by_head, index) if self.heads > 1 else self._by_head
        left, right, rise = self._potter(table, context, reward)
        table -= left * right
        if self.heads > 1:
            self._by_head[index] = table
        return rise

    def restart(self, design: Array, moment: Array) -> Array:
        """Start again from A, [trials, heads, size, size], and Xᵀy as a column. Returns θᵀAθ."""
        self.root[...] = self.xp.inverse_root(design)
        whitened = self.root @ moment
        self.mean[...] = whitened.mT @ self.root
        return (whitened.mT @ whitened)[..., 0, 0]

    def _update_one(self, index: int, context: np.ndarray, reward: np.ndarray) -> np.ndarray:
        from scipy.linalg.blas import dger

        table = self._by_head[index]
        left, right, rise = self._potter(table[None], context[None], reward[None])
        dger(-1.0, left.ravel(), right.ravel(), a=table, overwrite_a=True)
        return rise

    def _potter(self, table: Array, context: Array, reward: Array) -> tuple[Array, Array, Array]:
        """The column and the row whose product is to be subtracted from `table`."""
        left = table @ context[:, :, None]  # [trials, size + 1, 1]: Rx, then θᵀx
        spread, error = left[:, :-1], left[:, -1]
        gain = spread.mT @ table[:, :-1]  # A⁻¹x
        total = (spread.mT @ spread)[:, 0] + 1
        error -= reward
        rise = error * error / total
        error /= total
        spread /= (total + self.xp.sqrt(total))[:, None]
        return left, gain, rise


def _sparse_product(table: np.ndarray, context: np.ndarray) -> np.ndarray:
    """`table @ context` for [heads, rows, size], reading only the columns that count if those are few."""
    from scipy.sparse import csr_array

    heads, rows, size = table.shape
    used = np.flatnonzero(context)
    if 2 * len(used) > size:
        return table @ context
    columns = (used + size * np.arange(heads)[:, None]).ravel()
    picks = csr_array(
        (np.tile(context[used], heads), columns, len(used) * np.arange(heads + 1)), (heads, heads * size)
    )
    return picks @ table.mT.reshape(-1, rows)
