# Configure with -fsanitize=fuzzer-no-link in c_args, so that the library reports its coverage.
fuzz_link_args = ['-fsanitize=fuzzer']

executable('fuzz-operators', 'operators.c', dependencies: support_dep, link_args: fuzz_link_args)
if is_variable('checkpoints_dep') and checkpoints_dep.found()
  foreach name : ['layouts', 'safetensors']
    executable('fuzz-' + name, name + '.c', dependencies: checkpoints_dep, link_args: fuzz_link_args)
  endforeach
endif
