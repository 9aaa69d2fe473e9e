fs = import('fs')
llama_cpp = get_option('llama_cpp')
llama_cpp_build = get_option('llama_cpp_build')
if llama_cpp_build == ''
  llama_cpp_build = llama_cpp / 'build'
endif
if not fs.is_absolute(llama_cpp) or not fs.exists(llama_cpp / 'ggml/src/ggml-backend-impl.h')
  error('llama_cpp must be the absolute path of a llama.cpp source tree, not', llama_cpp)
endif
if not fs.is_absolute(llama_cpp_build) or not fs.exists(llama_cpp_build / 'CMakeCache.txt')
  error('llama_cpp_build must be the absolute path of its CMake build, not', llama_cpp_build)
endif

ggml_base = declare_dependency(
  compile_args: [
    '-isystem' + llama_cpp / 'ggml/include',
    '-isystem' + llama_cpp / 'ggml/src',
    '-isystem' + llama_cpp_build / 'ggml/src',
  ],
  dependencies: cc.find_library('ggml-base', dirs: llama_cpp_build / 'bin'),
)
# For the benchmark and the tests. A build with a back end for each kind of CPU has no such file.
ggml_cpu = cc.find_library('ggml-cpu', dirs: llama_cpp_build / 'bin', required: false)

ggml = cc.find_library('ggml', dirs: llama_cpp_build / 'bin')

shared_module(
  'ggml-lanequant',
  [
    'attention.c',
    'backend.c',
    'buffer.c',
    'forward.c',
    'host.c',
    'ledger.c',
    'pages.c',
    'plugin.c',
    'products.c',
    'room.c',
    'runner.c',
    'weights.c',
  ],
  c_args: '-DSOURCE_COMMIT="@0@"'.format(get_option('llama_cpp_commit')),
  dependencies: [lanequant_dep, ggml_base, ggml, openmp, dependency('dl'), dependency('threads')],
  gnu_symbol_visibility: 'hidden',
  # The program that loads it may have another lanequant of its own.
  link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL', '-Wl,--no-undefined'),
)

executable(
  'logits',
  ['../../tests/llama-cpp/logits.c', '../../tests/llama-cpp/stand_ins.c'],
  c_args: ['-isystem' + llama_cpp / 'include', '-DGGML_FOLDER="@0@"'.format(llama_cpp_build / 'bin')],
  dependencies: [
    ggml_base,
    ggml,
    cc.find_library('llama', dirs: llama_cpp_build / 'bin', required: false, disabler: true),
  ],
  build_by_default: false,
)

executable(
  'test-weights',
  '../../tests/llama-cpp/weights.c',
  dependencies: [
    ggml_base,
    ggml_cpu.found() ? ggml_cpu : disabler(),
    ggml,
    dependency('cmocka', required: false, disabler: true),
    dependency('threads'),
    libm,
  ],
  build_by_default: false,
)
