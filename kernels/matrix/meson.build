# Each table that table.h declares is one source, compiled with one set of flags.
gemm_flags = {}
dot_flags = {}
bf16_flags = {}
foreach name, flags : backends
  if name != 'avx512_vbmi'
    gemm_flags += {name: flags}
    dot_flags += {name: flags}
  endif
endforeach
if 'avx2' in backends
  dot_flags += {
    'avx2_int4': [backends['avx2'], '-DDOT_INT4'],
    'avx2_vnni': [backends['avx2'], '-DDOT_VNNI', '-mavxvnni'],
    'avx512_int4': [backends['avx512'], '-DDOT_INT4'],
    'avx512_vnni': [backends['avx512'], '-DDOT_VNNI', '-mavx512vnni'],
  }
  bf16_flags += {'avx512': [backends['avx512_vbmi'], '-mavx512bf16']}
elif 'neon' in backends
  dot_flags += {'neon_dotprod': [backends['neon'], '-march=armv8.2-a+dotprod']}
endif

# gcc's early scheduling on Arm hoists loads until the tiles' sums spill.
matrix_args = kernel_args
if 'neon' in backends and cc.get_id() == 'gcc'
  matrix_args += '-fno-schedule-insns'
endif

sources = {
  'gemm': gemm_flags,
  'strip': backends,
  'bf16_strip': bf16_flags,
  'dot': dot_flags,
  'bf16_dot': bf16_flags,
}
foreach kind, variants : sources
  foreach name, flags : variants
    kernel_objects += static_library(
      kind + '_' + name,
      kind + '.c',
      c_args: [flags, matrix_args, '-DLQ_KERNELS=lq_@0@_@1@'.format(kind, name)],
      include_directories: library_include,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endforeach
endforeach
