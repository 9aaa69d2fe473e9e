"""The cases that the manual shows, each with its label. measure.py times these and no others."""

# lanequant's back ends. A "-base" one leaves out the optional extensions, such as VNNI and bf16.
# AVX2_BASE is the one that races a ggml built for AVX2, which has no VNNI either. The manual leaves
# out those that the CPU lacks.
AVX512 = "avx512"
AVX2, AVX2_BASE = "avx2", "avx2-base"
PORTABLE = "portable"

# llama.cpp's cases are "SIZE/TYPE/DEPTH": the size of a SmolLM2, llama-quantize's name for the
# type, and the tokens that are already in the cache.
SMOLLM2_SIZES = ["360M", "1.7B"]
GGUF_PRESETS = ["q4_k_m", "q4_0"]
DOWNLOADS = {
    f"{size}/{preset}/{depth}": f"{size} {preset.upper()}, {words}"
    for size in reversed(SMOLLM2_SIZES)
    for preset in GGUF_PRESETS
    for depth, words in [(0, "empty context"), (4096, "after 4,096 tokens")]
}
OTHER_GGUF_TYPES = {
    "360M/q8_0/0": "Q8_0",
    "360M/mxfp4/0": "MXFP4",
    "360M/nvfp4/0": "NVFP4",
    "360M/f8_e4m3/0": "FP8",
}
CHARTED = {depth: f"1.7B/q4_k_m/{depth}" for depth in (0, 1024, 2048, 4096)}
GGUF_LOADING = {
    f"{size}/{weights}/0": f"{size} {weights.upper()}"
    for size, weights in [
        ("1.7B", "q4_k_m"),
        ("1.7B", "q4_0"),
        ("360M", "q4_k_m"),
        ("360M", "q8_0"),
    ]
}
SERVED = {"1.7B/q4_k_m/server": "1.7B Q4_K_M"}

LINEAR_WEIGHTS = {
    "q4_k": "Q4_K",
    "q5_k": "Q5_K",
    "q6_k": "Q6_K",
    "q3_k": "Q3_K",
    "q2_k": "Q2_K",
    "q4_0": "Q4_0",
    "q4_1": "Q4_1",
    "q5_0": "Q5_0",
    "q5_1": "Q5_1",
    "q8_0": "Q8_0",
    "iq4_nl": "IQ4_NL",
    "iq4_xs": "IQ4_XS",
    "gguf_mxfp4": "MXFP4",
    "gguf_nvfp4": "NVFP4",
    "e4m3": "FP8",
}
LINEAR_ROWS = {1: "1 token", 4: "4 tokens", 16: "16 tokens", 256: "256 tokens"}
LINEAR_VARIANTS = {
    "linear+shift/f32/int4_128/m1": "Shifts, for 1 token",
    "linear+shift/f32/int4_128/m256": "Shifts, for 256 tokens",
    "linear+precise/f32/int4/m1": "`precise`, for 1 token",
    "linear+precise/f32/int4/m256": "`precise`, for 256 tokens",
}

CACHES = {"f16": "f16", "q8_0": "Q8_0", "q4_0": "Q4_0", "e4m3": "FP8", "hif8": "HiFloat8"}
ATTENTION_TOKENS = {1: "1 token", 8: "8 tokens", 512: "512 tokens"}

TO_FP8 = "block_quant/bf16/e4m3/1x128"
TO_HIF8 = "block_quant/bf16/hif8/1x128"
TO_MXFP4 = "mx_quant/bf16/e2m1"
TO_NVFP4 = "nv_quant/bf16/e2m1"
FROM_FP8 = "block_dequant/e4m3/bf16/128x128"
OPERATORS = {
    TO_FP8: "bf16 to FP8",
    "block_quant/f16/e4m3/1x128": "f16 to FP8",
    "block_quant/bf16/e4m3/128x128": "bf16 to FP8, in blocks of 128 by 128",
    TO_HIF8: "bf16 to HiFloat8",
    TO_MXFP4: "bf16 to MXFP4",
    TO_NVFP4: "bf16 to NVFP4",
    "quant/bf16/int8": "bf16 to int8, with a given scale",
    FROM_FP8: "FP8 to bf16",
    "block_dequant/hif8/bf16/128x128": "HiFloat8 to bf16",
    "anti_quant/int8/f16": "int8 to f16",
    "anti_quant/int4/bf16": "int4 to bf16",
    "amct_quant/f32/f32": "`amct_quant` on f32",
}
OPERATORS_FROM_MEMORY = [TO_FP8, TO_HIF8, TO_MXFP4, TO_NVFP4, FROM_FP8]
OPERATOR_VARIANTS = {
    "block_quant+search/bf16/int4/1x32": "The scale search, for int4",
    "mx_quant+search/bf16/e2m1": "The scale search, for MXFP4",
    "nv_quant+search/bf16/e2m1": "The scale search, for NVFP4",
    "flat_quant+channel_scale/bf16/int4/32x48": "FlatQuant's channel scale",
    "anti_quant+per_column/int4/bf16": "Dequantising int4 with a scale for each column",
    "block_quant+subnormal/bf16/e4m3/1x128": "Quantising subnormal values",
    "block_dequant+subnormal/e4m3/bf16/128x128": "Dequantising with subnormal scales",
}
FLAT_QUANT = {
    f"flat_quant/bf16/int4/{m}x{n}": f"{m} by {n}"
    for m, n in [(24, 24), (32, 48), (64, 64), (112, 128)]
}

PYTHON_CASES = [TO_FP8, FROM_FP8]
ENGINE_CASES = {
    f"linear/f32/{weights}/m{rows}": f"Blocks of {width}, {LINEAR_ROWS[rows]}"
    for weights, width in (("int4", 32), ("int4_128", 128))
    for rows in (1, 16, 256)
}
ENGINE_PEERS = {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
PYTHON_PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "numkong": "NumKong",
    "ml_dtypes": "ml_dtypes",
}

# The rows of scripts/estimate-neon's tables that the manual keeps.
NEON_LOOPS = [
    "Encoding bf16 to FP8",
    "Encoding bf16 to HiFloat8",
    "Quantising bf16 to MXFP4",
    "Decoding FP8 to bf16",
    "4-bit weights, one token",
    "4-bit weights, one token, dotprod",
    "4-bit weights, many tokens, dotprod",
    "4-bit weights, many tokens, I8MM",
    "FP8 weights, many tokens",
]


def linear(weights: str, rows: int) -> str:
    return f"linear/f32/{weights}/m{rows}"


def attention(cache: str, tokens: int) -> str:
    return f"attention/f32/{cache}/t{tokens}"
