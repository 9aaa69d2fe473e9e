llama_cpp = get_option('llama_cpp')
if not import('fs').exists(llama_cpp / 'ggml/src/ggml-backend-impl.h')
  error('llama_cpp must be the absolute path of a llama.cpp source tree, not', llama_cpp)
endif
ggml_libraries = get_option('llama_cpp_build')
ggml_libraries = (ggml_libraries == '' ? llama_cpp / 'build' : ggml_libraries) / 'bin'

ggml_base = declare_dependency(
  compile_args: ['-isystem' + llama_cpp / 'ggml/include', '-isystem' + llama_cpp / 'ggml/src'],
  dependencies: cc.find_library('ggml-base', dirs: ggml_libraries),
)
# Only the benchmark and the tests use this one.
ggml_cpu = cc.find_library('ggml-cpu', dirs: ggml_libraries, required: false)
ggml_blocks = files('blocks.c')
