import numpy as np
import pandas as pd
import pytest

from scripts.claims import Comparison, verdict

NOISE = pd.Series(np.array([-2, -1, 0, 1, 2]) / 0.5**0.5)  # a standard error of 1


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([-3, -3, -3], ("holds", 3, 0)),
        ([-9, -2], ("cannot be told", 1, 0)),
        ([3], ("does not hold", 0, 1)),
        ([3, 0, 0], ("cannot be told", 0, 0)),  # p = 0.04 does not survive three comparisons
    ],
)
def test_verdicts_follow_the_t_distribution(gaps, expected):
    assert verdict([Comparison("", NOISE + gap, 0 * NOISE) for gap in gaps]) == expected
