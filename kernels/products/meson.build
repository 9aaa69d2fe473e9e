# The integer kernels have a further tier for each dot-product instruction.
dot_tiers = base_tiers
i8mm_tiers = {}
if 'avx2' in backends
  dot_tiers += {'avx2_vnni': [backends['avx2'], '-DLQ_VNNI', '-mavxvnni']}
endif
if 'avx512' in backends
  dot_tiers += {'avx512_vnni': [backends['avx512'], '-DLQ_VNNI', '-mavx512vnni']}
endif
if 'neon' in backends
  dot_tiers += {'neon_dotprod': [backends['neon'], '-DLQ_DOTPROD', '-march=armv8.2-a+dotprod']}
  i8mm_tiers += {
    'neon_i8mm': [backends['neon'], '-DLQ_DOTPROD', '-DLQ_I8MM', '-march=armv8.2-a+dotprod+i8mm'],
  }
endif

families += {
  'panels': [files('backend.c', 'gguf.c', 'pack.c'), base_tiers, product_args],
  'integer': [files('integer.c'), dot_tiers + i8mm_tiers, product_args],
  'float': [files('float.c'), backends, product_args],
  'bf16_pairs': [files('bf16_pairs.c'), bf16_tiers, product_args],
}
