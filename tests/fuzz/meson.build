# Configure with -fsanitize=fuzzer-no-link in c_args, so that the library reports its coverage.
fuzz_link_args = ['-fsanitize=fuzzer']

executable('fuzz-operators', 'operators.c', dependencies: support_dep, link_args: fuzz_link_args)
if is_variable('safetensors_dep')
  executable(
    'fuzz-safetensors',
    'safetensors.c',
    dependencies: safetensors_dep,
    link_args: fuzz_link_args,
  )
endif
