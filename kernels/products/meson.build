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
  bf16_tiers += {'avx512': [backends['avx512_vbmi'], '-mavx512bf16']}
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

foreach source, tiers : {
  'panels': base_tiers,
  'integer': integer_tiers,
  'float': backends,
  'bf16_pairs': bf16_tiers,
}
  foreach name, flags : tiers
    kernel_objects += static_library(
      source + '_' + name,
      source + '.c',
      c_args: [
        flags,
        product_args,
        '-DLQ_TIER="@0@"'.format(name),
        '-DLQ_MICROKERNELS=lq_@0@_@1@'.format(source, name),
      ],
      include_directories: library_include,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endforeach
endforeach
