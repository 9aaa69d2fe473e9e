"""One random layer in each layout, with the values that it must decode to.

Each maker takes a random generator and the weight's n rows and k columns. `ct` is short for
compressed-tensors.
"""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from support import E2M1_VALUES, Tensor, scaled, tensor, write

LAYER = "model.layers.0.mlp.up_proj"
WEIGHT = LAYER + ".weight"
NORM = {"model.norm.weight": tensor("BF16", [1, 2])}


@dataclass
class Sample:
    values: np.ndarray
    parts: dict  # tensors, by what follows the layer's name
    config: dict | None = None  # quantization_config
    documents: dict = field(default_factory=dict)  # other JSON files, by name
    metadata: dict = field(default_factory=dict)
    layer: str = LAYER + "."
    name: str = WEIGHT
    has_sums: bool = False  # decoding adds numbers, so small results have large relative errors

    def write(self, path="in"):
        folder = Path(path)
        folder.mkdir()
        tensors = {self.layer + name: part for name, part in self.parts.items()}
        stem = "consolidated" if "params.json" in self.documents else "model"
        write(folder / f"{stem}.safetensors", tensors | NORM, self.metadata)
        config = {"quantization_config": self.config} if self.config else {}
        for name, document in ({"config.json": config} | self.documents).items():
            (folder / name).write_text(json.dumps(document))
        return folder


def floats(rng, dtype, *shape):
    return tensor(dtype, rng.uniform(0.002, 0.06, shape))


def e4m3(rng, *shape):
    return tensor("F8_E4M3", rng.integers(0, 127, shape) + 128 * rng.integers(0, 2, shape))


def powers(rng, *shape):
    """e8m0 scales, as bytes and as numbers."""
    exponents = rng.integers(-9, 3, shape)
    return exponents + 127, 2.0**exponents


def nibbles(codes):
    return codes[..., 0::2] & 15 | (codes[..., 1::2] & 15) << 4


def row_words(codes, bits):
    """Packs each row into 32-bit words, and pads the last."""
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % (32 // bits))])
    return np.ascontiguousarray(nibbles(padded) if bits == 4 else padded, "u1").view("<i4")


def in_tiles(scales):
    """Puts scales in the tiles of 128 by 4 that GPUs read."""
    padded = np.pad(scales, [(0, -scales.shape[0] % 128), (0, -scales.shape[1] % 4)])
    runs = padded.reshape(-1, 4, 32, padded.shape[1] // 4, 4)
    return runs.transpose(0, 3, 2, 1, 4).reshape(padded.shape)


def groups_of(rng, k, size, shuffled):
    groups = np.arange(k) // size
    return rng.permutation(groups) if shuffled else groups


def fp4(rng, *shape):
    """Values and packed bytes."""
    codes = rng.integers(0, 16, shape)
    return E2M1_VALUES[codes], nibbles(codes)


def mx(rng, *shape):
    """Values, packed bytes and scales."""
    (values, packed), (stored, scale) = fp4(rng, *shape), powers(rng, *shape[:-1], shape[-1] // 32)
    return scaled(values, scale, (1, 32)), packed, stored


def nv(rng, n, k):
    """The same, before the global scale."""
    (values, packed), scale = fp4(rng, n, k), tensor("F8_E4M3", rng.integers(1, 127, (n, k // 16)))
    return scaled(values, scale.values, (1, 16)), packed, scale


def compressed(**weights):
    group = {"targets": ["Linear"], "weights": weights}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


def ct_int(rng, n, k, bits=4, size=32, symmetric=True, shuffled=False, trim=0):
    k -= trim
    groups, codes = groups_of(rng, k, size or k, shuffled), rng.integers(0, 2**bits, (n, k))
    scale = floats(rng, "BF16", n, groups.max() + 1)
    zeros = np.full(scale.shape, 2 ** (bits - 1))
    parts = {
        "weight_packed": tensor("I32", row_words(codes, bits)),
        "weight_scale": scale,
        "weight_shape": Tensor("I64", (2,), np.array([n, k], "<i8").tobytes()),
    }
    if not symmetric:
        zeros = rng.integers(0, 2**bits, scale.shape)
        parts["weight_zero_point"] = tensor("I32", row_words(zeros.T, bits).T)
    if shuffled:
        parts["weight_g_idx"] = tensor("I32", groups)
    strategy = "group" if size else "channel"
    config = compressed(
        type="int", num_bits=bits, strategy=strategy, group_size=size, symmetric=symmetric
    )
    return Sample((codes - zeros[:, groups]) * scale.values[:, groups], parts, config)


def ct_unpacked_zeros(rng, n, k):
    codes, zeros = rng.integers(-128, 128, (n, k)), rng.integers(-128, 128, (n, 1))
    scale = floats(rng, "F32", n, 1)
    parts = {
        "weight": tensor("I8", codes),
        "weight_scale": scale,
        "weight_zero_point": tensor("I8", zeros),
    }
    config = compressed(type="int", num_bits=8, strategy="channel", symmetric=False)
    return Sample((codes - zeros) * scale.values, parts, config)


def ct_nvfp4(rng, n, k):
    values, packed, scale = nv(rng, n, k)
    parts = {
        "weight_packed": tensor("U8", packed),
        "weight_scale": scale,
        "weight_global_scale": tensor("F32", [2688]),
        "input_global_scale": tensor("F32", [3]),
    }
    config = compressed(type="float", num_bits=4, strategy="tensor_group", group_size=16)
    return Sample(values / 2688, parts, config)


def gptq(rng, n, k, bits=4, size=128, version=1, symmetric=False, shuffled=False):
    groups, codes = groups_of(rng, k, size, shuffled), rng.integers(0, 2**bits, (k, n))
    scale = floats(rng, "F16", groups.max() + 1, n)
    zeros = rng.integers(0, 2**bits, scale.shape)
    if symmetric:
        zeros[:] = 2 ** (bits - 1)
    less = {1: 0x11111111 if bits == 4 else 0x01010101, 2: 0}[version]
    parts = {
        "qweight": tensor("I32", row_words(codes.T, bits).T),
        "qzeros": tensor("I32", row_words(zeros, bits) - np.int32(less)),
        "scales": scale,
        "g_idx": tensor("I32", groups),
    }
    side = {"bits": bits, "group_size": size}
    if version == 2:
        side["checkpoint_format"] = "gptq_v2"  # which config.json leaves out here
    config = {"quant_method": "gptq", "bits": bits, "group_size": size}
    values = (codes - zeros[groups]) * scale.values[groups]
    return Sample(values.T, parts, config, {"quantize_config.json": side}, {"gptq_bits": "4"})


def awq(rng, n, k):
    def pack(codes):
        evens_first = codes.reshape(-1, 4, 2).swapaxes(1, 2)
        return tensor("I32", row_words(evens_first.reshape(codes.shape), 4))

    codes, zeros = rng.integers(0, 16, (k, n)), rng.integers(0, 16, (k // 32, n))
    scale = floats(rng, "F16", k // 32, n)
    values = (codes - zeros.repeat(32, 0)) * scale.values.repeat(32, 0)
    parts = {"qweight": pack(codes), "qzeros": pack(zeros), "scales": scale}
    side = {"w_bit": 4, "q_group_size": 32, "version": "GEMM"}
    return Sample(values.T, parts, documents={"quant_config.json": side})


def relabelled(made, **config):
    made.config, made.documents = config, {}
    return made


def gptq_dynamic(rng, n, k):
    own = {r"+:.*\.up_proj": {"bits": 8, "group_size": 32, "sym": False}, "-:lm_head": {}}
    made = gptq(rng, n, k, bits=8, size=32)
    return relabelled(made, quant_method="gptq", bits=4, group_size=128, sym=True, dynamic=own)


def auto_gptq(rng, n, k):
    made = gptq(rng, n, k, symmetric=True)
    made.parts["bias"] = tensor("F16", np.zeros(n))
    return made


def auto_round(made, packing_format, **settings):
    made.parts.pop("g_idx", None)
    config = {"quant_method": "auto-round", "packing_format": packing_format, "bits": 4}
    config["extra_config"] = {"lm_head": {"bits": 16, "data_type": "float"}}
    made.config = config | settings
    made.documents = {"quantization_config.json": made.config}
    return made


def gpt_oss(rng, n, k):
    values, packed, scales = mx(rng, 2, n, k)
    parts = {
        "_blocks": tensor("U8", packed.reshape(2, n, -1, 16)),
        "_scales": tensor("U8", scales),
    }
    name = "mlp.experts.down_proj"
    return Sample(values.swapaxes(1, 2), parts, {"quant_method": "mxfp4"}, layer=name, name=name)


def gpt_oss_original(rng, n, k):
    made, name = gpt_oss(rng, n, k), "block.0.mlp.mlp1_weight"
    parts = {".blocks": made.parts["_blocks"], ".scales": made.parts["_scales"]}
    return Sample(made.values.swapaxes(1, 2), parts, layer=name, name=name)


def stacked_fp8(rng, n, k):
    codes, scale, name = e4m3(rng, 2, n, k), floats(rng, "BF16", 2, 1, 1), "experts.gate_up_proj"
    parts = {"": codes, "_scale_inv": scale, "_activation_scale": floats(rng, "BF16", 2)}
    config = {"quant_method": "fp8", "activation_scheme": "static", "weight_block_size": None}
    return Sample(codes.values * scale.values, parts, config, layer=name, name=name)


def deepseek_fp4(rng, n, k):
    values, packed, scales = mx(rng, n, k)
    parts = {"weight": tensor("I8", packed.astype("i1")), "scale": tensor("F8_E8M0", scales)}
    config = {"quant_method": "fp8", "weight_block_size": [128, 128], "expert_dtype": "fp4"}
    return Sample(values, parts, config)


def mistral(rng, n, k):
    codes, scale = e4m3(rng, n, k), floats(rng, "BF16", -(-n // 64), -(-k // 128))
    settings = {"qformat_weight": "fp8_e4m3", "qscheme_weight": "BLOCK"}
    settings |= {"block_size_out": 64, "block_size_in": 128}
    parts = {"weight": codes, "qscale_weight": scale, "qscale_act": floats(rng, "BF16")}
    values = scaled(codes.values, scale.values, (64, 128))
    return Sample(values, parts, documents={"params.json": {"quantization": settings}})


def quark_mxfp4(rng, n, k):
    values, packed, scales = mx(rng, n, k)
    spec = {"dtype": "fp4", "group_size": 32, "scale_format": "e8m0"}
    config = {"quant_method": "quark", "layer_quant_config": {"*up_proj": {"weight": spec}}}
    config["global_quant_config"] = {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}}
    parts = {"weight": tensor("U8", packed), "weight_scale": tensor("U8", scales)}
    return Sample(values, parts, config)


def modelopt_blocks(rng, n, k):
    codes, scale = e4m3(rng, n, k), floats(rng, "F32", -(-n // 128), 1, -(-k // 128), 1)
    values = scaled(codes.values, scale.values[:, 0, :, 0], (128, 128))
    config = {"quant_method": "modelopt", "quant_algo": "FP8_PB_WO"}
    return Sample(values, {"weight": codes, "weight_scale": scale}, config)


def quark_blocks(rng, n, k):
    codes, scale = e4m3(rng, n, k), floats(rng, "F32", -(-n // 64), -(-k // 128))
    spec = {"dtype": "fp8_e4m3", "qscheme": "per_block", "block_size": [64, 128]}
    config = {"quant_method": "quark", "global_quant_config": {"weight": spec}}
    values = scaled(codes.values, scale.values, (64, 128))
    return Sample(values, {"weight": codes, "weight_scale": scale}, config)


def modelopt_flat_blocks(rng, n, k):
    made = modelopt_blocks(rng, n, k)
    made.parts["weight_scale"] = tensor("F32", made.parts["weight_scale"].values[:, 0, :, 0])
    return relabelled(made, quant_method="modelopt", quant_algo="fp8_pb_wo")


def modelopt_mxfp8(rng, n, k):
    codes, (stored, scale) = e4m3(rng, n, k), powers(rng, n, k // 32)
    parts = {"weight": codes, "weight_scale": tensor("U8", stored)}
    config = {"quant_method": "modelopt", "quantization": {"quant_algo": "MXFP8"}}
    return Sample(scaled(codes.values, scale, (1, 32)), parts, config)


def modelopt_mixed(rng, n, k):
    codes, scale = e4m3(rng, n, k), floats(rng, "F32")
    layers = {LAYER: {"quant_algo": "W8A16_FP8"}, "other": {"quant_algo": "nvfp4"}}
    config = {"quant_method": "modelopt_mixed", "quant_algo": "mixed_precision"}
    config["quantized_layers"] = layers
    return Sample(codes.values * scale.values, {"weight": codes, "weight_scale": scale}, config)


def modelopt_nvfp4(rng, n, k):
    values, packed, scale = nv(rng, n, k)
    parts = {"weight": tensor("U8", packed), "weight_scale": scale}
    parts["weight_scale_2"] = tensor("F32", 0.75)
    return Sample(values * 0.75, parts, {"quantization": {"quant_algo": "NVFP4"}})


def expert_among_fp8(maker, **settings):
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]} | settings
    return lambda *given: relabelled(maker(*given), **config)


def modelopt_awq(rng, n, k):
    (values, packed, scale), columns = nv(rng, n, k), floats(rng, "BF16", k)
    parts = {"weight": tensor("U8", packed), "weight_scale": scale, "pre_quant_scale": columns}
    parts |= {"weight_scale_2": tensor("F32", 0.75), "k_scale": tensor("F32", 1)}
    side = {"hf_quant_config.json": {"quantization": {"quant_algo": "NVFP4_AWQ"}}}
    return Sample(values * 0.75 * columns.values, parts, documents=side)


def marker(**entries):
    return tensor("U8", list(json.dumps(entries).encode()))


def comfy_nvfp4(rng, n, k):
    values, packed, scale = nv(rng, n, k)
    parts = {
        "weight": tensor("U8", (packed & 15) << 4 | packed >> 4),
        "weight_scale": tensor("U8", in_tiles(scale.raw)),
        "weight_scale_2": tensor("F32", 0.75),
    }
    markers = json.dumps({"layers": {LAYER: {"format": "nvfp4"}}})
    return Sample(values * 0.75, parts, metadata={"_quantization_metadata": markers})


def comfy_mxfp8(rng, n, k):
    codes, (stored, scale) = e4m3(rng, n, k), powers(rng, n, k // 32)
    parts = {"weight": codes, "weight_scale": tensor("U8", in_tiles(stored))}
    parts["comfy_quant"] = marker(format="mxfp8")
    return Sample(scaled(codes.values, scale, (1, 32)), parts)


def comfy_rotated(rng, n, k, size):
    k = -(-k // size) * size
    codes, scale = rng.integers(-8, 8, (n, k)), floats(rng, "F32", n)
    values, run = codes * scale.values[:, None].astype("f8"), 1
    while run < size:  # one 4-point butterfly for each base-4 digit of the column
        quads = values.reshape(-1, 4, run)
        values, run = quads.sum(1, keepdims=True) / 2 - quads[:, ::-1], run * 4
    parts = {"weight": tensor("I8", nibbles(codes).astype("i1")), "weight_scale": scale}
    parts["comfy_quant"] = marker(format="convrot_w4a4", params={"convrot_groupsize": size})
    return Sample(values.reshape(n, k), parts, has_sums=True)


def flatquant(rng, n, k):
    codes, scale = rng.integers(-8, 8, (n, k)), floats(rng, "F32", n, 1)
    left, right = (tensor("F32", rng.standard_normal((side, side))) for side in (k // 16, 16))
    channels = floats(rng, "F32", k)
    parts = {"weight": tensor("I8", codes), "weight_scale": scale, "channel_scale": channels}
    parts |= {"left_trans": left, "right_trans": right, "clip_ratio": tensor("F32", [0.9])}
    parts["weight_offset"] = floats(rng, "F32", n, 1)
    # The layer takes W (P1 X P2). X is x * channels as a matrix, and P1 is left's transpose.
    transform = np.kron(left.values.T, right.values.T).astype("f8") * channels.values
    side = {"quant_model_description.json": {WEIGHT: "W4A4_FLATQUANT_DYNAMIC"}}
    return Sample(codes * scale.values @ transform, parts, documents=side, has_sums=True)


def described(rng, n, k, transposed=False, by_row=True):
    codes, rows = rng.integers(-8, 8, (2, n, k)), floats(rng, "F32", 2 * n if by_row else 1)
    scale, shift = floats(rng, "F16", 2, n, k // 32), floats(rng, "BF16", 2, n, k // 32)
    values = scaled(codes, scale.values, (1, 32)) + shift.values.repeat(32, -1)
    values *= rows.values.reshape(2, n, 1) if by_row else rows.values
    parts = {"weight": tensor("U8", nibbles(codes)), "weight_scale": scale}
    parts |= {"weight_shift": shift, "weight_tensor_scale": rows}
    entry = {"type": "int4", "block_size": [1, 32], "transposed": transposed}
    version = {"lanequant.format_version": "2"}
    metadata = version | {"lanequant.weight." + WEIGHT: json.dumps(entry)}
    values = values.swapaxes(1, 2) if transposed else values
    return Sample(values, parts, version, metadata=metadata, has_sums=True)


def version_3(made, key):
    """What PyTorch saves now: the codes have a last axis of 1."""
    dtype, shape, data = made.parts["weight"]
    made.parts["weight"] = Tensor(dtype, (*shape, 1), data)
    made.metadata = {key + WEIGHT: ""} | made.metadata | {"lanequant.format_version": "3"}
    made.config, made.documents = {"quant_method": "lanequant"}, {}
    return made


def plain_fp8(rng, n, k):
    codes = e4m3(rng, n, k // 4, 2, 2)
    return Sample(codes.values, {"weight": codes})


SAMPLES = {
    "ct-int4": ct_int,
    "ct-int4-zeros": partial(ct_int, symmetric=False),
    "ct-int4-odd-width": partial(ct_int, size=None, symmetric=False, trim=3),
    "ct-int4-partial-group": partial(ct_int, symmetric=False, trim=11),
    "ct-int4-g-idx": partial(ct_int, shuffled=True, trim=5),
    "ct-int8-zeros": partial(ct_int, bits=8, symmetric=False, trim=2),
    "ct-int8-unpacked-zeros": ct_unpacked_zeros,
    "ct-nvfp4": ct_nvfp4,
    "gptq": gptq,
    "gptq-symmetric": partial(gptq, symmetric=True),
    "gptq-g-idx": partial(gptq, size=32, shuffled=True),
    "gptq-v2-int8": partial(gptq, bits=8, version=2),
    "gptq-int8-g-idx": partial(gptq, bits=8, shuffled=True),
    "gptq-dynamic": gptq_dynamic,
    "auto-gptq": auto_gptq,
    "auto-round": lambda *given: auto_round(
        gptq(*given, symmetric=True), "auto_round:auto_gptq", sym=True, group_size=128
    ),
    "auto-round-zeros": lambda *given: auto_round(
        gptq(*given, version=2), "auto_round", sym=False, group_size=128
    ),
    "auto-round-awq": lambda *given: auto_round(
        awq(*given), "auto_round:auto_awq", sym=False, group_size=32
    ),
    "awq": awq,
    "gpt-oss": gpt_oss,
    "gpt-oss-original": gpt_oss_original,
    "stacked-fp8": stacked_fp8,
    "mxfp4-expert": expert_among_fp8(quark_mxfp4, store_dtype="mxfp4"),
    "nvfp4-expert": expert_among_fp8(modelopt_nvfp4, moe_quant_algo="NVFP4"),
    "ct-nvfp4-expert": expert_among_fp8(
        ct_nvfp4,
        quant_method="mxfp8",
        weight_block_size=[1, 32],
        moe_quant_algo="NVFP4",
        moe_quant_format="nvfp4-pack-quantized",
    ),
    "deepseek-fp4": deepseek_fp4,
    "mistral": mistral,
    "quark-mxfp4": quark_mxfp4,
    "modelopt-blocks": modelopt_blocks,
    "quark-blocks": quark_blocks,
    "modelopt-flat-blocks": modelopt_flat_blocks,
    "modelopt-mxfp8": modelopt_mxfp8,
    "modelopt-mixed": modelopt_mixed,
    "modelopt-nvfp4": modelopt_nvfp4,
    "modelopt-awq": modelopt_awq,
    "comfy-nvfp4": comfy_nvfp4,
    "comfy-mxfp8": comfy_mxfp8,
    "comfy-rotated-4": partial(comfy_rotated, size=4),
    "comfy-rotated-1024": partial(comfy_rotated, size=1024),
    "flatquant": flatquant,
    "described": described,
    "described-one-tensor-scale": partial(described, by_row=False),
    "described-v3": lambda *given: version_3(described(*given), "lanequant.weight."),
    "flatquant-v3": lambda *given: version_3(flatquant(*given), "lanequant.flat."),
    "described-transposed": partial(described, transposed=True),
    "plain-fp8": plain_fp8,
}


def sample(layout, n=16, k=64, seed=0):
    return SAMPLES[layout](np.random.default_rng(seed), n, k)
