# gcc's early scheduling on Arm hoists loads until the microkernel's sums spill.
flat_args = kernel_args
if 'neon' in backends and cc.get_id() == 'gcc'
  flat_args += '-fno-schedule-insns'
endif

foreach name, flags : backends
  is_bf16 = name == 'avx512_vbmi'
  kernel_objects += static_library(
    'flat_' + name,
    is_bf16 ? files('pairs.c') : files('f32.c'),
    c_args: [flags, flat_args, is_bf16 ? ['-DLQ_BF16_PAIRS', '-mavx512bf16'] : []],
    include_directories: library_include,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach
