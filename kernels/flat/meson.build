families += {
  'flat': [files('f32.c'), base_tiers, product_args],
  'flat_pairs': [files('pairs.c'), bf16_tiers, product_args],
}
