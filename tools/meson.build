# Files are little-endian, and the command hands their bytes to the library as they are.
tool = tool.require(
  host_machine.endian() == 'little' and host_machine.system() != 'windows',
  error_message: 'the command needs a little-endian POSIX system',
)
jansson = dependency('jansson', required: tool)
tool_openmp = dependency('openmp', required: tool)
if not (jansson.found() and tool_openmp.found())
  subdir_done()
endif

# The reader stands alone, so that it can be fuzzed.
safetensors_dep = declare_dependency(
  sources: files('io/console.c', 'io/files.c', 'io/json.c', 'io/safetensors.c', 'io/tensor.c'),
  compile_args: ['-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64'],
  include_directories: '.',
  dependencies: [jansson, lanequant_dep],
)

lanequant_tool = executable(
  'lanequant',
  'main.c',
  'io/output.c',
  'run/call.c',
  'run/operators.c',
  'run/run.c',
  dependencies: [safetensors_dep, tool_openmp],
  build_by_default: false,
)
