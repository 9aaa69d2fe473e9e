"""Each operator and keyword against its formula in NumPy or PyTorch."""

from functools import partial

import en_dtypes
import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import BF16, E4M3, E5M2, assert_same_bytes, normal, to_torch, unpack
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

import lanequant as lq


def test_hybrid_rounding_moves_an_exact_value_up():
    x = np.float32([16])
    assert lq.cast(x, en_dtypes.hifloat8).astype(np.float32) == 16
    hybrid = {"dst_type": en_dtypes.hifloat8, "round_mode": "hybrid"}
    results = [
        lq.cast(x, **hybrid),
        lq.quant(x, 1, **hybrid),
        lq.grouped_quant_max(x[None], 1, [1], **hybrid)[0],
        lq.block_quant(x[None], dst_type_max=16, **hybrid)[0],
    ]
    assert [y.astype(np.float32).item() for y in results] == [20] * 4


@pytest.mark.parametrize("isa", lq.isas())
def test_block_fp8_equals_pytorch(isa):
    x = to_torch(normal(256, 384, dtype=BF16))
    blocks = x.float().view(2, 128, 3, 128)
    scale = blocks.abs().amax((1, 3), keepdim=True) / torch.tensor([448.0])
    codes = (blocks / scale).to(torch.float8_e4m3fn)

    got = lq.block_quant(x, dst_type="e4m3", row_block_size=128, isa=isa)
    assert_same_bytes(got, (codes.view(256, 384), scale.view(2, 3)))
    decoded = lq.block_dequant(*got, dst_type=torch.bfloat16, row_block_size=128, isa=isa)
    assert_same_bytes(decoded, (codes.float() * scale).bfloat16().view(256, 384))


def test_block_quant_defaults_to_e5m2_in_rows_of_128():
    y, scale = lq.block_quant(normal(3, 200))
    assert (y.dtype, y.shape, scale.dtype, scale.shape) == (E5M2, (3, 200), np.float32, (3, 2))


@pytest.mark.parametrize(
    ("keywords", "want"),
    [
        ({}, 3),
        ({"min_scale": 0.5}, 2),
        ({"scale_floor": 5}, 5),
        ({"pow2_scale": True}, 4),
        ({"dst_type_max": 16384}, 6),
    ],
)
def test_block_quant_scale_keywords(keywords, want):
    _, scale = lq.block_quant(np.float32([[3 * 32768, 1]]), dst_type="hif8", **keywords)
    assert scale.tolist() == [[want]]


@pytest.mark.parametrize(
    ("group_list", "group_list_type"),
    [([1, 1, 4], 0), (np.int32([1, 0, 3]), 1), (torch.tensor([1, 1, 4]), 0)],
)
def test_groups_restart_blocks(group_list, group_list_type):
    x = np.float32([[7, 0], [14, 2], [4, -6], [21, 3]])
    layout = {"row_block_size": 2, "col_block_size": 0, "group_list_type": group_list_type}
    y, scale = lq.block_quant(x, group_list, dst_type="int4", **layout)
    assert scale.tolist() == [[1], [1], [2], [3], [1]]
    assert_same_bytes(lq.block_dequant(y, scale, group_list, src_type="int4", **layout), x)


@pytest.mark.parametrize("dst_type_max", [0, 6])
def test_mxfp4(dst_type_max):
    x = normal(5, 96)
    blocks = x.reshape(5, 3, 32)
    amax = np.abs(blocks).max(-1, keepdims=True).astype(np.float64)
    step = 2 ** (np.ceil(np.log2(amax / 6)) if dst_type_max else np.floor(np.log2(amax)) - 2)
    want = (blocks / step).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float32) * step

    y, scale = lq.mx_quant(x, dst_type_max=dst_type_max)
    np.testing.assert_array_equal(scale.astype(np.float32), step[..., 0])
    for stored in (scale, scale.view(np.uint8)):
        decoded = lq.block_dequant(y, stored, src_type="e2m1", col_block_size=32)
        np.testing.assert_array_equal(decoded, want.reshape(5, 96))


def test_nvfp4_equals_torchao():
    x = to_torch(normal(64, 256, dtype=BF16)) * torch.logspace(-1, 1, 64).bfloat16()[:, None]
    y, scale, tensor_scale = lq.nv_quant(x)
    theirs = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max()))
    assert_same_bytes((scale, tensor_scale), (theirs.scale, theirs.per_tensor_scale[None]))
    # torchao multiplies by a reciprocal, which can tip a tie the other way.
    quotients = (x.double() / (scale.double() * tensor_scale).repeat_interleave(16, 1)).abs()
    ties = np.isclose(quotients[..., None], [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], 1e-6).any(-1)
    assert_same_bytes(unpack(y, np.uint8)[~ties], unpack(theirs.qdata, np.uint8)[~ties])
    codes = theirs.qdata.view(y.dtype)
    decoded = lq.block_dequant(codes, scale, col_block_size=16, tensor_scale=tensor_scale)
    assert_same_bytes(decoded, theirs.dequantize(torch.float32))


def test_slices_can_share_a_tensor_scale():
    x = normal(8, 48)
    assert lq.amax(x).tolist() == [np.abs(x).max()]
    y, scale, tensor_scale = lq.nv_quant(x)
    shared = lq.nv_tensor_scale(max(lq.amax(x[:3]).item(), lq.amax(x[3:]).item()))
    for given in (shared, tensor_scale):
        assert_same_bytes(lq.nv_quant(x[:3], tensor_scale=given), (y[:3], scale[:3], tensor_scale))


@pytest.mark.parametrize(
    ("quantise", "src_type", "width"),
    [
        (partial(lq.block_quant, dst_type="int4"), "int4", 128),
        (lq.mx_quant, "e2m1", 32),
        (partial(lq.nv_quant, tensor_scale=1), "e2m1", 16),
    ],
)
def test_search_and_importance_lower_the_error(quantise, src_type, width):
    x, importance = normal(64, 256), normal(256, seed=1) ** 4

    def error(weights, **keywords):
        y, scale, *_ = quantise(x, **keywords)
        decoded = lq.block_dequant(y, scale, src_type=src_type, col_block_size=width)
        return (weights * (decoded - x) ** 2).sum()

    assert error(1, search=True) < error(1)
    assert error(importance, search=True, importance=importance) < error(importance, search=True)


def test_grouped_quant_max():
    x = normal(5, 3, 40, dtype=BF16)
    wide = x.astype(np.float32)
    codes = (wide * np.float32([3, 3, 7, 7, 7])[:, None, None]).astype(E4M3)
    amax = np.array([np.abs(wide[:2]).max(), 0, np.abs(wide[2:]).max()]).astype(BF16)
    got = lq.grouped_quant_max(x, [3, 5, 7], [2, 2, 5], dst_type="e4m3")
    assert_same_bytes(got, (codes, amax))


@pytest.mark.parametrize("sqrt_mode", [False, True])
@pytest.mark.parametrize("shape", [(1,), (50,), (6, 1)])
def test_quant_and_anti_quant(shape, sqrt_mode):
    x, scale = normal(6, 50), np.abs(normal(*shape, seed=1)) / 8 + np.float32(0.1)
    offset = np.rint(normal(*shape, seed=2) * 4)
    step = scale * scale if sqrt_mode else scale
    codes = np.rint(x * (1 / step) - offset).clip(-128, 127).astype(np.int8)
    assert_same_bytes(lq.quant(x, scale, offset, sqrt_mode=sqrt_mode), codes)
    decoded = lq.anti_quant(codes, scale, offset, sqrt_mode=sqrt_mode)
    assert_same_bytes(decoded, ((codes + offset) * step).astype(np.float16))


@pytest.mark.parametrize("kind", [np.asarray, to_torch])
def test_scales_broadcast_as_in_numpy(kind):
    square, wide, ones = kind(np.ones((2, 2), np.int8)), kind(np.ones((2, 3), np.int8)), [[1], [1]]
    assert lq.anti_quant(square, [1, 10]).tolist() == [[1, 10]] * 2
    assert lq.anti_quant(wide, [[1], [10]]).tolist() == [[1] * 3, [10] * 3]
    assert lq.anti_quant(wide[None], [[1], [10]]).tolist() == [[[1] * 3, [10] * 3]]
    for call in [
        lambda: lq.anti_quant(wide, [1, 10]),
        lambda: lq.anti_quant(wide, ones, [1, 10]),
        lambda: lq.anti_quant(kind(np.ones((2, 2), np.uint8)), [1, 10], src_type="int4"),
        lambda: lq.quant(lq.cast(wide, "f32"), [1, 10]),
        lambda: lq.amct_weight_quant(wide, np.int8([1, 10])),
    ]:
        with pytest.raises(ValueError, match=r"has 2 values.*shape \[2, 1\]"):
            call()


@pytest.mark.parametrize("scale", [0.03, np.float32(0.03), np.array(0.03, "f"), torch.tensor(0.03)])
def test_quant_with_one_scale_equals_pytorch(scale):
    x = to_torch(normal(1000))
    want = torch.fake_quantize_per_tensor_affine(x, 0.03, 0, -128, 127)
    assert torch.equal(lq.anti_quant(lq.quant(x, scale), scale, dst_type="f32"), want)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_amct_operators(dtype):
    x = np.array([[0.25, -1.25], [100, -100]], dtype)
    words = np.array([lq.amct_deq_scale(0.5), lq.amct_deq_scale(2, shift=3)], np.uint64)
    weights = np.int8([[-128, 5]]), np.int8([127, -1])
    for got, want in [
        (lq.amct_quant(x, 2, 3), [[1, -3], [124, -131]]),
        (lq.amct_quant(x, 2, 3, dst_type="int4"), [[1, -3], [4, -11]]),
        (lq.amct_quant(x, 2, 3, quant_bits=6), [[1, -3], [28, -35]]),
        (lq.amct_anti_quant(x, 2, 3), [[0.5, -2.5], [200, -200]]),
        (lq.amct_weight_quant(*weights, out_type=dtype), [[-255, 6]]),
        (lq.amct_dequant(x, words), [[0.125, -16], [50, -208]]),
        (lq.amct_dequant(x, words, ksize=(2, 4)), [[0.125, -4], [50, -200]]),
        (lq.amct_dequant(x[None], words, data_format="NCHW")[0], [[0.125, -0.625], [192, -208]]),
    ]:
        assert (got.dtype, got.tolist()) == (dtype, want)


def test_flat_transform():
    x, p1, p2 = normal(3, 6, 10), normal(6, 6, seed=1), normal(10, 10, seed=2)
    z = lq.flat_transform(x, p1, p2)
    np.testing.assert_allclose(z, p1 @ x @ p2, atol=1e-4)
    assert_same_bytes(lq.flat_transform(x, p1.T, p2, p1_transposed=True), z)
    assert_same_bytes(lq.flat_transform(x, lq.flat_pack(p1.T, p2, p1_transposed=True)), z)
    assert_same_bytes(lq.flat_transform(x, p1, p2, dst_type="bf16"), z.astype(BF16))
    np.testing.assert_allclose(lq.flat_transform(x, p1), p1 @ x, atol=1e-4)
    assert_same_bytes(lq.flat_transform(x, lq.flat_pack(p1)), lq.flat_transform(x, p1))


@pytest.mark.parametrize("packed", [False, True])
def test_flat_quant(packed):
    x, p1, p2 = normal(3, 8, 16), normal(8, 8, seed=1), normal(16, 16, seed=2)
    z = lq.flat_transform(x, p1, p2)
    factors = [lq.flat_pack(p1, p2)] if packed else [p1, p2]

    y, scale = lq.flat_quant(x, *factors, clip_ratio=0.5)
    assert_same_bytes(scale, np.abs(z).max((1, 2)) / np.float32(14))
    codes = np.rint(z / scale[:, None, None]).clip(-8, 7)
    np.testing.assert_array_equal(unpack(y, ml_dtypes.int4).astype(np.float32), codes)

    y, scale = lq.mx_quant(z.reshape(3, 128), dst_type_max=7)
    got = lq.flat_quant(x, *factors, dst_type="e2m1", dst_type_max=7)
    assert_same_bytes(got, (y, scale.reshape(3, 2, 2)))


@pytest.mark.parametrize("operator", [lq.flat_quant, lq.flat_transform])
def test_a_channel_scale_multiplies_x_first(operator):
    x, p1, p2 = normal(3, 8, 16), normal(8, 8, seed=1), normal(16, 16, seed=2)
    channel_scale = normal(128, seed=3)
    want = operator(x * channel_scale.reshape(8, 16), p1, p2)
    assert_same_bytes(operator(x, p1, p2, channel_scale=channel_scale), want)
    assert_same_bytes(operator(x, lq.flat_pack(p1, p2), channel_scale=channel_scale), want)


def test_packed_factors_belong_to_their_back_end():
    if lq.isa_in_use() == "portable":
        pytest.skip("needs a second back end")
    factors = lq.flat_pack(normal(4, 4), normal(4, 4), isa="portable")
    with pytest.raises(ValueError, match="packed"):
        lq.flat_quant(normal(1, 4, 4), factors)


@pytest.mark.parametrize("rows", [1, 40])
def test_matmul_with_fp8_experts_equals_pytorch(rows):
    a = to_torch(normal(rows + 2, 256, dtype=BF16))
    w = lq.block_quant(to_torch(normal(3, 64, 256)), dst_type="e4m3", row_block_size=32)
    decoded = lq.block_dequant(*w, row_block_size=32)
    want = torch.cat([a[:2].float() @ decoded[0].T, a[2:].float() @ decoded[2].T])
    got = lq.matmul(a, *w, [2, 2, rows + 2], w_row_block_size=32, threads=2)
    torch.testing.assert_close(got, want, atol=1e-3, rtol=0)


def test_matmul_with_int4_on_both_sides():
    a, a_scale = lq.block_quant(normal(9, 128), dst_type="int4", col_block_size=32)
    w, w_scale = lq.block_quant(normal(20, 128, seed=1), dst_type="int4", col_block_size=64)
    left = lq.block_dequant(a, a_scale, src_type="int4", col_block_size=32)
    right = lq.block_dequant(w, w_scale, src_type="int4", col_block_size=64)
    layout = {"a_type": "int4", "w_type": "int4", "a_col_block_size": 32, "w_col_block_size": 64}
    got = lq.matmul(a, w, w_scale, a_scale=a_scale, **layout)
    np.testing.assert_allclose(got, left @ right.T, atol=1e-3)
