"""Every layout, through each command and through the reader's own interface."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from samples import LAYER, NORM, SAMPLES, WEIGHT, compressed, marker, sample
from support import (
    COMMAND,
    Tensor,
    metadata,
    read,
    read_json,
    refuse,
    report,
    succeed,
    tensor,
    write,
    write_folder,
)

CHECK_TILES = os.environ.get("CHECK_TILES", COMMAND.parents[1] / "tests/checkpoints/check-tiles")


def assert_decodes(made, *options, source="in"):
    succeed("dequantize", source, "out", "--dtype", "f32", "--force", *options)
    got = read("out")
    values = got.pop(made.name).values
    assert got == NORM
    slack = 2**-19 * np.abs(made.values).max() if made.has_sums else 0
    np.testing.assert_allclose(values, made.values, rtol=2**-21, atol=slack)


@pytest.mark.parametrize("layout", SAMPLES)
def test_each_command_reads_it(layout):
    made = sample(layout, 1048, 608)
    made.write()
    assert_decodes(made, "--threads", 2)
    assert {path.name for path in Path("out").glob("*.json")} <= {"config.json", "params.json"}
    assert all(read_json(path) == {} for path in Path("out").glob("*.json"))
    assert metadata(next(Path("out").glob("*.safetensors"))) == {"format": "pt"}

    for sides in (["in", "out"], ["out", "in"]):
        summary, _ = report("compare", *sides, "--threads", 2)
        assert (summary["compared"], summary["unmatched"], summary["max_error"]) == (2, 0, 0)
    summary, rows = report("inspect", "in")
    (row,) = (row for row in rows.values() if "weight" in row)
    assert (row["weight"], row["weight_shape"]) == (made.name, list(made.values.shape))
    assert row["scheme"] == summary["scheme"] != "unknown"


@pytest.mark.parametrize("layout", ["ct-int4-zeros", "gptq-g-idx", "awq", "comfy-nvfp4"])
def test_quantising_it_is_quantising_its_values(layout):
    sample(layout, 1024, 384).write()
    succeed("dequantize", "in", "values", "--dtype", "f32")
    succeed("quantize", "in", "direct")
    succeed("quantize", "values", "indirect")
    assert read("direct") == read("indirect")


@pytest.mark.parametrize("layout", SAMPLES)
def test_any_tile_and_the_operands_agree_with_the_whole(layout):
    sample(layout, 264, 352).write()
    result = subprocess.run([CHECK_TILES, "in"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    only_decoded = ("g-idx", "rotated", "odd", "partial", "modelopt-awq", "plain")
    assert ("operands" in result.stdout) != any(word in layout for word in only_decoded)


@pytest.mark.parametrize("layout", [name for name in SAMPLES if name != "plain-fp8"])
def test_a_missing_or_misshapen_part_is_never_a_wrong_weight(layout):
    optional = {"g_idx", "weight_g_idx", "pre_quant_scale", "channel_scale", "clip_ratio"}
    optional |= {"weight_shift", "weight_tensor_scale"}
    unused = {"input_global_scale", "qscale_act", "k_scale", "weight_offset"}
    unused |= {"bias", "_activation_scale"}
    for name in sample(layout).parts.keys() - unused:
        made = sample(layout)
        dtype, shape, data = made.parts.pop(name)
        if name not in optional:
            assert made.layer in refuse("dequantize", made.write(f"without {name}"), "out")
        made.parts[name] = Tensor(dtype, (3, *shape), 3 * data)
        assert made.layer in refuse("dequantize", made.write(f"three of {name}"), "out")


def test_a_lone_file_borrows_the_configs_beside_it():
    made = sample("awq")
    made.write()
    assert_decodes(made, source="in/model.safetensors")


def test_a_side_file_names_the_method_that_an_early_config_lacks():
    made = sample("gptq")
    del made.config["quant_method"]
    assert_decodes(made, source=made.write())


SETTINGS = [
    ("gptq", {"bits": 3}, "config.json: bits is 3"),
    ("gptq", {"group_size": "128"}, 'group_size is "128", which is not a plain integer'),
    ("gptq", {"group_size": 16}, "scales is F16 [1, 16], but"),
    ("gptq", {"checkpoint_format": "marlin"}, "marlin"),
    ("gptq", {"is_marlin_format": True}, "is_marlin_format"),
    ("gptq", {"dynamic": {"+:.*up_proj": {"bits": 3}}}, "+:.*up_proj: bits is 3"),
    ("gptq-g-idx", {"dynamic": {"+:.*up_proj": {"group_size": 48}}}, "size of model"),
    ("gptq", {"sym": True}, "has zero points, but the model is symmetric"),
    ("gptq-symmetric", {"format": "gptq_v2"}, "model whose checkpoint_format is gptq\n"),
    ("gptq-g-idx", {"desc_act": False}, "reorders the groups, but desc_act is false"),
    ("awq", {"zero_point": False}, "has zero points, but the model is symmetric"),
    ("auto-round", {"packing_format": "auto_round:llm_compressor"}, "packing_format is"),
    ("auto-round", {"packing_format": "auto_round"}, "contradicts config.json"),
    ("auto-round", {"data_type": "mx_fp"}, "mx_fp"),
    ("auto-round", {"spinquant_config": {"r4": True}}, "spinquant_config"),
    ("modelopt-mxfp8", {"quant_algo": "FP8"}, "quant_algo is ambiguous"),
    ("nvfp4-expert", {"moe_quant_algo": None}, "doesn't declare"),
    ("mxfp4-expert", {"store_dtype": None}, "doesn't declare"),
    ("gptq", {"quant_method": "awq", "version": "gemv"}, "gemv"),
    ("gptq", {"quant_method": "hqq"}, "hqq"),
    ("gptq-v2-int8", {"checkpoint_format": "gptq"}, "checkpoint_format is ambiguous"),
    ("ct-int4", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
    ("ct-int4", {"format": "marlin-24"}, "marlin-24"),
    ("ct-int4", compressed(type="int", num_bits=8, group_size=32), "doesn't declare"),
    ("ct-int4", compressed(type="int", num_bits=2, group_size=32), "num_bits is 2"),
    ("ct-int4", compressed(type="int", num_bits=4, group_size=33), "odd size"),
    ("ct-int4-zeros", compressed(type="int", num_bits=4, group_size=32), "zero_point is not 0"),
    ("deepseek-fp4", {"expert_dtype": "fp8"}, "I8 with F8_E8M0 scales"),
    ("modelopt-blocks", {"quant_algo": "NVFP4_SVD"}, "NVFP4_SVD"),
    ("quark-mxfp4", {"global_quant_config": {"weight": [{}, {}]}}, "several stages"),
    ("quark-mxfp4", {"global_quant_config": {"weight": {"dtype": "uint4"}}}, "uint4"),
    ("comfy-nvfp4", {"quant_method": "modelopt", "quant_algo": "NVFP4"}, "ambiguous"),
    ("plain-fp8", {"quant_method": "fp8"}, "scale is missing"),
]


@pytest.mark.parametrize(("layout", "settings", "reason"), SETTINGS)
def test_settings_that_we_cannot_decode(layout, settings, reason):
    made = sample(layout)
    made.config = (made.config or {}) | settings
    message = refuse("dequantize", made.write(), "out")
    assert LAYER in message and reason in message


PARTS = [
    ("gptq", {"g_idx": tensor("I32", [0] * 63 + [1])}, "names a group that has no scale"),
    ("ct-nvfp4", {"weight_global_scale": tensor("F32", [0])}, "no finite weights"),
    ("ct-nvfp4", {"weight_scale_2": tensor("F32", 1)}, "it has a weight_scale_2"),
    ("modelopt-awq", {"svdquant_lora_a": tensor("F32", [1])}, "it has a svdquant_lora_a"),
    ("awq", {"act.scales": tensor("F16", [1])}, "act.scales is a scale"),
    ("flatquant", {"weight": tensor("I8", np.full((16, 64), 8))}, "outside -8 to 7"),
    ("plain-fp8", {"scale": tensor("F32", 2)}, "it has a scale"),
    ("comfy-mxfp8", {"comfy_quant": marker(format="awq_w4a16")}, "awq_w4a16"),
    ("comfy-mxfp8", {"comfy_quant": marker(format="mxfp8", convrot=True)}, "convrot"),
    ("comfy-mxfp8", {"comfy_quant": tensor("U8", [123])}, "invalid JSON"),
    ("comfy-nvfp4", {"bias": tensor("F32", [0] * 10)}, "is padded"),
    ("comfy-rotated-4", {"comfy_quant": marker(format="convrot_w4a4")}, "runs of 256"),
]


@pytest.mark.parametrize(("layout", "parts", "reason"), PARTS)
def test_parts_that_we_cannot_decode(layout, parts, reason):
    made = sample(layout)
    made.parts |= parts
    message = refuse("dequantize", made.write(), "out")
    assert LAYER in message and reason in message


@pytest.mark.parametrize("sym", [True, None])
@pytest.mark.parametrize(("bits", "byte"), [(4, 0x88), (8, 0x80)])
def test_symmetric_gptq_whose_zeros_are_not_stored_less_one(sym, bits, byte):
    made = SAMPLES["gptq"](np.random.default_rng(0), 16, 64, bits=bits)
    dtype, shape, data = made.parts["qzeros"]
    made.parts["qzeros"] = Tensor(dtype, shape, bytes([byte]) * len(data))
    made.config["sym"] = sym
    assert f"{LAYER}.qzeros contradicts config.json" in refuse("dequantize", made.write(), "out")


def test_desc_act_needs_a_g_idx_unless_the_groups_are_static():
    made = sample("gptq", k=256)
    del made.parts["g_idx"]
    made.config["desc_act"] = True
    assert "g_idx, which desc_act needs" in refuse("dequantize", made.write("reordered"), "out")
    made.config["static_groups"] = True
    assert_decodes(made, source=made.write())


def test_gptq_keeps_the_biases_that_the_float_model_has():
    made, zeros = sample("gptq"), tensor("F16", np.zeros(16))
    ones = tensor("F16", np.ones(16))
    layers = {f"{layer}.{name}": part for layer in "ab" for name, part in made.parts.items()}
    # Only a model in which every layer has a bias can have been given some that it doesn't need.
    for case, (stored, kept) in enumerate(
        [({"a.bias": ones, "b.bias": zeros}, {"a.bias"}), ({"b.bias": zeros}, {"b.bias"})]
    ):
        write_folder(f"in{case}", layers | stored, quantization_config=made.config)
        succeed("dequantize", f"in{case}", f"out{case}")
        assert read(f"out{case}").keys() == {"a.weight", "b.weight"} | kept


CODES = tensor("F8_E4M3", np.full((4, 8), 0x38))


@pytest.mark.parametrize(
    ("codes", "scale", "shape"),
    [
        ("a.weight", "a.alpha", ()),
        ("a.weight", "a.w_sf", (4, 1)),
        ("a.weight", "a.quantizer.amax", (4,)),
        ("a.weight.data", "a.weight.step", (2, 2)),
        ("a.weight.data", "a.step", (1,)),
        ("a.kernel", "a.gain", (8,)),
        ("w", "s", ()),
    ],
)
def test_fp8_is_no_plain_cast_beside_what_could_be_its_scale(codes, scale, shape):
    write("in", {codes: CODES, scale: tensor("F32", np.ones(shape))})
    message = refuse("dequantize", "in", "out")
    assert codes in message and f"{scale} may be its scale" in message


def test_fp8_is_a_plain_cast_beside_biases_and_other_modules():
    small = tensor("BF16", np.ones(4))
    casts = dict.fromkeys(["a.weight", "b.in_proj_weight", "c.modulation"], CODES)
    others = dict.fromkeys(["a.bias", "b.in_proj_bias", "c.norm.weight", "logit_scale"], small)
    write("in", casts | others)
    succeed("dequantize", "in", "out")
    assert read("out") == others | dict.fromkeys(casts, tensor("BF16", np.ones((4, 8))))


ONE, WORDS = tensor("BF16", [[1]]), Tensor("U32", (1, 1), bytes(4))
FOREIGN = [
    ("MLX", {"weight": WORDS, "scales": ONE, "biases": ONE}, {"bits": 4, "group_size": 64}),
    ("bitsandbytes", {"weight": ONE, "weight.absmax": ONE}, {"load_in_4bit": True}),
    ("bitsandbytes", {"weight": tensor("I8", [[1]]), "SCB": ONE}, {"load_in_8bit": True}),
    ("torchao", {"_weight_qdata": CODES, "_weight_scale": ONE}, {"quant_method": "torchao"}),
    ("quanto", {"weight._data": CODES, "weight._scale": ONE}, {"quant_method": "quanto"}),
]


@pytest.mark.parametrize(("maker", "parts", "config"), FOREIGN)
def test_other_quantisers_are_refused_by_name(maker, parts, config):
    tensors = {"lm_head.weight": ONE} | {f"{LAYER}.{name}": part for name, part in parts.items()}
    write("alone", tensors)
    for source in ("alone", write_folder("in", tensors, quantization_config=config)):
        message = refuse("dequantize", source, "out")
        assert maker in message and LAYER in message and "lm_head" not in message


def test_a_float_tensor_is_not_blamed_for_the_config():
    write_folder("in", {"lm_head.weight": ONE}, quantization_config={"quant_method": "torchao"})
    message = refuse("dequantize", "in", "out")
    assert "torchao" in message and "lm_head" not in message


def test_modelopt_in_comfyui_is_read_only_if_the_shape_tells_the_tiling():
    config = json.dumps({"quant_method": "modelopt", "quant_algo": "NVFP4"})
    unclear, padded = sample("comfy-nvfp4", 128), sample("comfy-nvfp4", 16)
    unclear.metadata["quantization_config"] = padded.metadata["quantization_config"] = config
    assert "whether the scales are tiled" in refuse("dequantize", unclear.write("unclear"), "out")
    padded.values = padded.values.reshape(-1, 2)[:, ::-1].reshape(16, -1)  # low nibble first
    assert_decodes(padded, source=padded.write())


def test_real_parameters_with_the_names_of_scales_stay():
    real = {"attn.q_scale": tensor("F32", [1, 2]), "head.output_scale": tensor("F32", 3)}
    real["norm.scale"] = tensor("F32", [1, 2])
    stale = {"attn.k_scale": tensor("F32", 1), LAYER + ".input_scale": tensor("F32", 1)}
    codes = {WEIGHT: tensor("F8_E4M3", [[0x38]]), WEIGHT + "_scale": tensor("F32", 2)}
    write("in", codes | real | stale)
    succeed("dequantize", "in", "out")
    assert read("out") == real | {WEIGHT: tensor("BF16", [[2]])}


def test_reports_cover_a_pipeline():
    Path("in").mkdir()
    Path("in/model_index.json").write_text("{}")
    Path("in/scheduler").mkdir()
    sample("comfy-mxfp8").write("in/transformer")
    sample("awq").write("in/text_encoder")
    summary, rows = report("inspect", "in")
    assert (summary["scheme"], summary["files"]) == ("mixed", 2)
    assert rows[f"text_encoder/{LAYER}.qweight"]["layout"] == "awq"
    succeed("dequantize", "in", "out", "--dtype", "f32")
    summary, rows = report("compare", "in", "out")
    assert (summary["compared"], summary["max_error"]) == (4, 0)
    assert f"transformer/{WEIGHT}" in rows
