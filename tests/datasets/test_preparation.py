from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

from banditsweep.datasets.public.images import deskew
from banditsweep.datasets.registry import resolve
from banditsweep.errors import InputError


def test_components_are_scikit_learns_up_to_one_divisor():
    digits = resolve("digits", Path())
    expected = PCA(7).fit_transform(digits().load().features.astype(float))
    np.testing.assert_allclose(digits(components=7).load().features, expected / expected.std(), atol=1e-4)
    with pytest.raises(InputError, match="only 64 features"):
        digits(components=65).load()


def test_deskewing_stands_a_slanted_stroke_upright_in_the_middle():
    images = np.zeros((2, 15, 15), np.uint8)
    images[0, np.arange(2, 9), np.arange(5, 12)] = 200
    expected = np.zeros((2, 15, 15))
    expected[0, 4:11, 7] = 200
    np.testing.assert_allclose(deskew(images), expected, atol=1e-3)
