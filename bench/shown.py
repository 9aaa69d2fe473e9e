"""The cases that the manual shows, in plain words. measure.py times these and no others."""

# The back ends. AVX2 is forced on the same CPU, without VNNI where it races an AVX2 build of ggml.
AVX512, AVX2, AVX2_BASE, PORTABLE = "avx512", "avx2", "avx2-base", "portable"

# ggml's names for the types of weights.
ENGINE_WEIGHTS = {
    "q4_0": "Q4_0",
    "mxfp4": "MXFP4",
    "nvfp4": "NVFP4",
    "q8_0": "Q8_0",
    "f8_e4m3": "FP8",
}
ENGINE_WEIGHTS_ON_AVX2 = ["q4_0", "mxfp4", "q8_0"]

LINEAR_WEIGHTS = {
    "int4": "int4 (Q4_0)",
    "mxfp4": "MXFP4",
    "nvfp4": "NVFP4",
    "int8": "int8 (Q8_0)",
    "e4m3": "FP8",
}
LINEAR_ROWS = {1: "1 token", 4: "4 tokens", 16: "16 tokens", 256: "256 tokens"}
LINEAR_VARIANTS = {
    "linear+small/f32/int4/m1": "A small layer of 576 by 576, 1 token",
    "linear+small/f32/int4/m256": "A small layer, 256 tokens",
    "linear+experts/f32/mxfp4/m1": "8 of 128 experts, 1 token",
    "linear+experts/f32/mxfp4/m256": "8 of 128 experts, 256 tokens",
    "linear+precise/f32/int4/m1": "`precise`, 1 token",
    "linear+precise/f32/int4/m256": "`precise`, 256 tokens",
}

# The command's schemes, and the weights of the linear case that times each.
SCHEME_WEIGHTS = {
    "original": "bf16",
    "fp8": "e4m3",
    "hif8": "hif8",
    "mxfp8": "mxfp8",
    "int8": "int8",
    "int4": "int4",
    "mxfp4": "mxfp4",
    "nvfp4": "nvfp4",
}

TO_FP8, TO_HIF8 = "block_quant/bf16/e4m3/1x128", "block_quant/bf16/hif8/1x128"
OPERATORS = {
    TO_FP8: "bf16 to FP8, a scale for 128 values",
    "block_quant/f16/e4m3/1x128": "f16 to FP8, a scale for 128 values",
    "block_quant/bf16/e4m3/128x128": "bf16 to FP8, a scale for 128 by 128",
    TO_HIF8: "bf16 to HiFloat8",
    "mx_quant/bf16/e2m1": "bf16 to MXFP4",
    "nv_quant/bf16/e2m1": "bf16 to NVFP4",
    "quant/bf16/int8": "bf16 to int8, with a given scale",
    "grouped_quant_max/bf16/e4m3": "bf16 to FP8, with each group's amax",
    "block_dequant/e4m3/bf16/128x128": "FP8 to bf16",
    "block_dequant/hif8/bf16/128x128": "HiFloat8 to bf16",
    "anti_quant/int8/f16": "int8 to f16",
    "anti_quant/int4/bf16": "int4 to bf16",
    "amct_quant/f32/f32": "AMCT's quant",
    "amct_weight_quant/int8/f32": "AMCT's weight quant",
    "amct_dequant/f32/f32": "AMCT's dequant",
    "amct_anti_quant/f32/f32": "AMCT's anti-quant",
}
OPERATOR_VARIANTS = {
    "block_quant+search/bf16/int4/1x32": "The scale search for int4",
    "mx_quant+search/bf16/e2m1": "The scale search for MXFP4",
    "nv_quant+search/bf16/e2m1": "The scale search for NVFP4",
    "block_quant+subnormal/bf16/e4m3/1x128": "Quantising subnormal values",
    "block_dequant+subnormal/e4m3/bf16/128x128": "Dequantising with subnormal scales",
    "anti_quant+per_column/int4/bf16": "int4 with a scale for each column",
    "block_quant+one_column/bf16/e4m3/128x128": "Quantising a tensor one column wide",
    "block_quant+two_columns/bf16/e4m3/128x128": "Quantising a tensor two columns wide",
    "flat_quant+channel_scale/bf16/int4/32x48": "FlatQuant with a channel scale",
}
FLAT_QUANT = {
    f"flat_quant/bf16/int4/{m}x{n}": f"{m} by {n}"
    for m, n in [(24, 24), (32, 48), (64, 64), (112, 128)]
}
PYTHON_CASES = {
    TO_FP8: OPERATORS[TO_FP8],
    TO_HIF8: OPERATORS[TO_HIF8],
    "mx_quant/bf16/e2m1": "bf16 to MXFP4",
    "block_dequant/e4m3/bf16/128x128": "FP8 to bf16",
    "flat_quant/bf16/int4/64x64": "FlatQuant, 64 by 64",
}


def linear(weights: str, rows: int) -> str:
    return f"linear/f32/{weights}/m{rows}"


def packing(weights: str) -> str:
    return f"linear_pack/{weights}/packed"
