"""lanequant.attention, beside plain NumPy."""

import tracemalloc

import numpy as np
import pytest
import torch

import lanequant as lq

RANDOM = np.random.default_rng(0)
Q, K, V = (RANDOM.standard_normal(s, np.float32) for s in [(5, 4, 32), (40, 2, 32), (40, 2, 64)])


def reference(q, k, v, mask=0, scale=32**-0.5, soft_cap=0, sinks=None):
    k, v = (np.repeat(cache.astype(np.float64), 2, axis=1) for cache in (k, v))
    scores = np.einsum("thd,shd->hts", q, k) * scale
    weights = np.exp((soft_cap * np.tanh(scores / soft_cap) if soft_cap else scores) + mask)
    total = weights.sum(-1, keepdims=True) + (0 if sinks is None else np.exp(sinks)[:, None, None])
    return np.einsum("hts,shd->thd", weights / total, v)


def assert_close(got, want):
    np.testing.assert_allclose(got, want, atol=2e-3)


def test_each_option():
    mask = RANDOM.standard_normal((5, 40), np.float32)
    for options in ({}, {"mask": mask}, {"scale": 0.3}, {"soft_cap": 1}, {"sinks": Q[0, :, 0]}):
        assert_close(lq.attention(Q, K, V, **options), reference(Q, K, V, **options))
    causal = np.triu(np.full((5, 40), -np.inf), 36)
    assert_close(lq.attention(Q, K, V, causal=True), reference(Q, K, V, causal))
    cells = np.int32([7, 3, 30])
    assert_close(lq.attention(Q, K, V, cells=cells), reference(Q, K[cells], V[cells]))


@pytest.mark.parametrize("held", ["int8", "e4m3", "hif8"])
def test_quantised_caches(held):
    blocks = {"col_block_size": 0}
    (k, k_scale), (v, v_scale) = (lq.block_quant(c, dst_type=held, **blocks) for c in (K, V))
    y = lq.attention(
        Q, k, v, k_scale=k_scale[..., 0], v_scale=v_scale[..., 0], k_type=held, v_type=held
    )
    decoded = [
        lq.block_dequant(*cache, src_type=held, **blocks) for cache in ((k, k_scale), (v, v_scale))
    ]
    assert_close(y, reference(Q, *decoded))


def test_any_view_gives_the_same_bytes():
    want = lq.attention(Q, K, V)
    for view in (
        lambda c: c.swapaxes(0, 1).copy().swapaxes(0, 1),
        np.asfortranarray,
        lambda c: c[::-1].copy()[::-1],
    ):
        assert np.array_equal(lq.attention(view(Q), view(K), view(V), threads=2), want)
    batch = [torch.from_numpy(x).expand(3, *x.shape) for x in (Q, K, V)]
    out = torch.zeros(3, 5, 4, 128)[..., :64]
    assert lq.attention(*batch, out=out) is out and np.array_equal(out[2], want)


def test_a_transposed_cache_is_not_copied():
    cache = np.zeros((2, 100_000, 32), np.float32).swapaxes(0, 1)
    tracemalloc.start()
    lq.attention(Q, cache, cache)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cache.nbytes / 4


@pytest.mark.parametrize(
    ("name", "array"),
    [("q", Q[:, :3]), ("v", V[:9]), ("cells", np.int32([40])), ("k", K.view(np.uint8))],
)
def test_bad_input_is_named(name, array):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        lq.attention(**{"q": Q, "k": K, "v": V, name: array})
