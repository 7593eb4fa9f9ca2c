"""Preparation of images of handwriting. Each image is treated on its own, without its label."""

import numpy as np


def deskew(images: np.ndarray) -> np.ndarray:
    """Centre each of [count, height, width] on its ink, and shear it sideways until it stands upright."""
    from scipy.ndimage import affine_transform

    upright = np.zeros(images.shape, np.float32)
    rows, columns = np.indices(images.shape[1:])
    middle = (np.array(images.shape[1:]) - 1) / 2
    for image, out in zip(images, upright, strict=True):
        ink = image / max(image.sum(), 1e-12)
        centre = np.array([(ink * rows).sum(), (ink * columns).sum()])
        down, across = rows - centre[0], columns - centre[1]
        slant = (ink * down * across).sum() / max((ink * down * down).sum(), 1e-12)
        shear = np.array([[1, 0], [slant, 1]])
        affine_transform(image, shear, centre - shear @ middle, output=out, order=1)
    return upright
