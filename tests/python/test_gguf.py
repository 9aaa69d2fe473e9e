"""GGUF's block types, from the reader of the real gguf package."""

import pickle

import gguf
import numpy as np
import pytest
import torch

import lanequant as lq

Type = gguf.GGMLQuantizationType
NAMES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]
NAMES += ["IQ4_XS", "MXFP4", "NVFP4", "F16", "BF16"]


@pytest.fixture(scope="module")
def tensors(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    for name in (*NAMES, "IQ2_XXS"):
        elements, size = gguf.GGML_QUANT_SIZES[Type[name]]
        # Whichever of these bytes a type takes for a scale, it is finite.
        data = random.integers(0, 256, (2, 6, 512 // elements * size), np.uint8) & 0xBB
        data = data % 16 + 120 if name == "MXFP4" else data
        writer.add_tensor(name, data, raw_dtype=Type[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("name", NAMES)
def test_a_readers_tensor_goes_straight_in(tensors, name):
    tensor = tensors[name]
    want = gguf.dequantize(tensor.data, tensor.tensor_type)
    assert np.array_equal(lq.cast(tensor, "f32"), want)

    weights, x = (
        lq.linear_pack(tensor),
        np.random.default_rng(0).standard_normal((3, 512), np.float32),
    )
    ids = np.int32([[1], [1], [1]])
    y = lq.linear(x, weights, expert_ids=ids, precise=True)[:, 0]
    assert weights.shape == (2, 6, 512)
    assert np.linalg.norm(y - x @ want[1].T) < 1e-3 * np.linalg.norm(y)
    assert weights.unpack(expert=1)["w"].tobytes() == tensor.data[1].tobytes()
    again = pickle.loads(pickle.dumps(weights))
    assert np.array_equal(lq.linear(x, again, expert_ids=ids, precise=True)[:, 0], y)


def test_bytes_with_a_named_type(tensors):
    tensor = tensors["Q4_K"]
    want = lq.cast(tensor, "f32")
    for held in ("q4_k", "Q4_K", Type.Q4_K):
        assert np.array_equal(lq.cast(tensor.data[0, ::2], "f32", src_type=held), want[0, ::2])
    assert np.array_equal(lq.weight_decode(tensor), want)
    decode = torch.compile(
        lambda x: lq.cast(x, "f32", src_type="q4_k"), backend="aot_eager", dynamic=True
    )
    assert np.array_equal(decode(torch.tensor(tensor.data)), want)


def test_refusals(tensors):
    with pytest.raises(ValueError, match="w has rows of 200 bytes, but q4_k has blocks of 144"):
        lq.linear_pack(tensors["Q4_K"].data[0, :, :200], w_type="q4_k")
    with pytest.raises(ValueError, match="the type of w is 'IQ2_XXS'"):
        lq.linear_pack(tensors["IQ2_XXS"])
    with pytest.raises(ValueError, match="x is q4_k, but src_type is q4_0"):
        lq.cast(tensors["Q4_K"], "f32", src_type="q4_0")
