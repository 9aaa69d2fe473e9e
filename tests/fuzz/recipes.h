/* A small valid model in each layout, as a recipe of the kind that layouts.c describes. */
#ifndef TESTS_RECIPES_H
#define TESTS_RECIPES_H

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
static const char *const recipes[] = {
    "#config.json {\"quantization_config\":{\"quant_method\":\"fp8\",\"weight_block_size\":[4,"
    "32]},\"expert_dtype\":\"fp4\",\"eps\":1e-05}\n"
    "a.weight F8_E4M3 2 9 70\n"
    "a.weight_scale_inv F32 2 3 3\n"
    "b.weight I8 4 32\n"
    "b.scale F8_E8M0 4 2\n"
    "b.input_scale F32\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"compressed-tensors\","
    "\"config_groups\":{\"g\":{\"weights\":{\"type\":\"int\",\"num_bits\":4,\"group_size\":4,"
    "\"symmetric\":false}}}}}\n"
    "a.weight_packed I32 9 1\n"
    "a.weight_scale BF16 9 2\n"
    "a.weight_shape I64 2 :9 7\n"
    "a.weight_zero_point I32 2 2\n"
    "a.weight_g_idx I32 7 :1 0\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"compressed-tensors\","
    "\"config_groups\":{\"g\":{\"weights\":{\"type\":\"int\",\"num_bits\":8,"
    "\"strategy\":\"channel\",\"symmetric\":false}}}}}\n"
    "a.weight I8 3 5\n"
    "a.weight_scale F16 3 1\n"
    "a.weight_zero_point I8 3 1\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"compressed-tensors\","
    "\"config_groups\":{\"g\":{\"weights\":{\"type\":\"float\",\"num_bits\":4,"
    "\"strategy\":\"tensor_group\",\"group_size\":16}}}}}\n"
    "a.weight_packed U8 3 16\n"
    "a.weight_scale F8_E4M3 3 2\n"
    "a.weight_global_scale F32 1\n",

    "#quantize_config.json {\"bits\":4,\"group_size\":16,\"checkpoint_format\":\"gptq\","
    "\"dynamic\":{\"x\":{\"bits\":4}}}\n"
    "a.qweight I32 4 16\n"
    "a.qzeros I32 2 2\n"
    "a.scales F16 2 16\n"
    "a.g_idx I32 32 :0 1 1\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"awq\",\"bits\":4,"
    "\"group_size\":32,\"version\":\"gemm\"}}\n"
    "a.qweight I32 64 2\n"
    "a.qzeros I32 2 2\n"
    "a.scales F16 2 16\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"auto-round\",\"bits\":4,"
    "\"group_size\":8,\"packing_format\":\"auto_round\",\"extra_config\":{\"a\":{\"bits\":8}}}}\n"
    "a.qweight I32 4 8\n"
    "a.qzeros I32 2 2\n"
    "a.scales F16 2 8\n",

    "#config.json "
    "{\"quantization_config\":{\"quant_method\":\"fp8\",\"moe_quant_algo\":\"NVFP4\"}}\n"
    "a.weight U8 3 16\n"
    "a.weight_scale F8_E4M3 3 2\n"
    "a.weight_scale_2 F32\n"
    "b_weight.blocks U8 2 3 2 16\n"
    "b_weight.scales U8 2 3 2\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"mxfp4\"}}\n"
    "experts.down_proj_blocks U8 2 9 2 16\n"
    "experts.down_proj_scales U8 2 9 2\n",

    "#hf_quant_config.json {\"quantization\":{\"quant_algo\":\"MIXED_PRECISION\","
    "\"quantized_layers\":{\"a\":{\"quant_algo\":\"NVFP4\"}}}}\n"
    "a.weight U8 3 16\n"
    "a.weight_scale F8_E4M3 3 2\n"
    "a.weight_scale_2 F32\n"
    "a.pre_quant_scale BF16 32\n",

    "#config.json {\"quantization_config\":{\"quant_method\":\"quark\",\"global_quant_config\":{"
    "\"weight\":{\"dtype\":\"fp8_e4m3\",\"qscheme\":\"per_channel\",\"ch_axis\":0}}}}\n"
    "a.weight F8_E4M3 3 5\n"
    "a.weight_scale F32 3\n",

    "#params.json {\"quantization_config\":{\"qformat_weight\":\"fp8_e4m3\"}}\n"
    "a.weight F8_E4M3 3 5\n"
    "a.qscale_weight BF16\n"
    "#model.safetensors.index.json {\"weight_map\":{\"a.weight\":\"model.safetensors\"}}\n",

    "@_quantization_metadata {\"layers\":{\"a\":{\"format\":\"nvfp4\"}}}\n"
    "a.weight U8 16 16\n"
    "a.weight_scale U8 128 4\n"
    "a.weight_scale_2 F32\n",

    "a.comfy_quant U8 59 ={\"format\":\"convrot_w4a4\",\"params\":{\"convrot_groupsize\":16}}\n"
    "a.weight I8 3 16\n"
    "a.weight_scale F32 3\n"
    "scaled_fp8 F8_E4M3 0\n"
    "b.weight F8_E5M2 2 2\n"
    "b.scale_weight F32\n",

    "a.weight I8 3 8 :-8 7\n"
    "a.weight_scale F32 3 1\n"
    "a.left_trans F32 2 2\n"
    "a.right_trans F16 4 4\n"
    "a.clip_ratio F32 1\n"
    "a.channel_scale F32 8\n",

    "@lanequant.format_version 2\n"
    "@lanequant.weight.a {\"type\":\"int4\",\"block_size\":[2,16],\"transposed\":true}\n"
    "a U8 2 3 16\n"
    "a_scale F16 2 2 2\n"
    "a_shift F32 2 2 2\n"
    "a_tensor_scale F32 6\n",

    "@lanequant.scheme hif8\n"
    "@lanequant.block_size 2x4\n"
    "@lanequant.dtype.a.weight hif8\n"
    "a.weight U8 3 5\n"
    "a.weight_scale_inv F32 2 2\n",

    "a.weight F8_E4M3 2 3 2 2\na.bias F8_E5M2\n",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

#endif
