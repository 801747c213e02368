import numpy as np
from hypothesis import strategies as st

# Sizes on both sides of the one from which a payload stays in the file.
SHAPES = st.sampled_from([(), (1,), (0, 3), (2, 3), (7,), (3, 5, 2), (41, 53)])
SEEDS = st.integers(0, 999)


def random_values(dtype, shape, seed):
    """Any bit patterns but NaNs, whose payloads need not survive a list of floats."""
    random, dtype, count = np.random.default_rng(seed), np.dtype(dtype), int(np.prod(shape))
    if dtype.kind == "O":
        return np.array([random.bytes(random.integers(4)) + b"." for _ in range(count)], object).reshape(shape)
    bits = (
        1
        if dtype.kind == "b"
        else next((size for size in (2, 4, 6) if f"t{size}" in dtype.name[:7] and "64" not in dtype.name), 8)
    )
    values = random.integers(0, 1 << bits, count * dtype.itemsize, np.uint8).view(dtype)
    with np.errstate(invalid="ignore"):
        values[values != values] = 1
    return values.reshape(shape)


def assert_holds(tensor, wanted):
    wanted = np.asarray(wanted)
    assert (tensor.dtype, tensor.shape) == ("string" if wanted.dtype.kind in "OS" else wanted.dtype.name, wanted.shape)
    assert tensor.numpy().tolist() == wanted.tolist()
    start, stop = tensor.elements // 3, tensor.elements - tensor.elements // 4
    assert tensor.read(start, stop).tolist() == wanted.reshape(-1)[start:stop].tolist()
