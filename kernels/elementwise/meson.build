elementwise_sources = files(
  'amax.c',
  'apply.c',
  'backend.c',
  'code_tables.c',
  'convert.c',
  'divide.c',
  'lookup_loops.c',
  'mx_quant.c',
  'mxfp4.c',
  'quantise.c',
  'quotient_tables.c',
  'result_tables.c',
  'scales.c',
  'table_cache.c',
)
families += {
  'elementwise': [elementwise_sources, backends, []],
  'float_loops': [files('float_loops.c', 'gguf.c'), base_tiers, []],
}
