# The tiers that each source is compiled for, with their flags.
base_tiers = {}
foreach name, flags : backends
  if name != 'avx512_vbmi'
    base_tiers += {name: flags}
  endif
endforeach
integer_tiers = base_tiers
bf16_tiers = {}
if 'avx2' in backends
  integer_tiers += {
    'avx2_vnni': [backends['avx2'], '-DLQ_VNNI', '-mavxvnni'],
    'avx512_vnni': [backends['avx512'], '-DLQ_VNNI', '-mavx512vnni'],
  }
  bf16_tiers += {'avx512': [backends['avx512_vbmi'], '-DLQ_BF16_PAIRS', '-mavx512bf16']}
elif 'neon' in backends
  integer_tiers += {
    'neon_dotprod': [backends['neon'], '-DLQ_DOTPROD', '-march=armv8.2-a+dotprod'],
    'neon_i8mm': [backends['neon'], '-DLQ_DOTPROD', '-DLQ_I8MM', '-march=armv8.2-a+dotprod+i8mm'],
  }
endif

# gcc's early scheduling on Arm hoists loads until the tiles' sums spill.
product_args = kernel_args
if 'neon' in backends and cc.get_id() == 'gcc'
  product_args += '-fno-schedule-insns'
endif

# Matmul's kernels for few rows have no use for I8MM.
gemv_integer_tiers = {}
foreach name, flags : integer_tiers
  if name != 'neon_i8mm'
    gemv_integer_tiers += {name: flags}
  endif
endforeach

foreach kind, build : {
  'panels': ['panels.c', base_tiers],
  'integer': ['integer.c', integer_tiers],
  'float': ['float.c', backends],
  'bf16_pairs': ['bf16_pairs.c', bf16_tiers],
  'gemv_integer': ['../gemv/integer.c', gemv_integer_tiers],
  'gemv_float': ['../gemv/float.c', backends],
  'gemv_bf16': ['../gemv/bf16.c', bf16_tiers],
}
  foreach name, flags : build[1]
    kernel_objects += static_library(
      kind + '_' + name,
      build[0],
      c_args: [
        flags,
        product_args,
        '-DLQ_TIER="@0@"'.format(name),
        '-DLQ_DESCRIPTORS=lq_@0@_@1@'.format(kind, name),
      ],
      include_directories: library_include,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endforeach
endforeach
