# I8MM multiplies two rows by two, which is of no use for a sum along one row.
families += {
  'gemv_integer': [files('integer.c'), dot_tiers, product_args],
  'gemv_float': [files('float.c'), backends, product_args],
  'gemv_bf16': [files('bf16.c'), bf16_tiers, product_args],
}
