# Files are little-endian, and the command hands their bytes to the library as they are.
tool = tool.require(
  host_machine.endian() == 'little' and host_machine.system() != 'windows',
  error_message: 'the command needs a little-endian POSIX system',
)
tool = tool.require(has_openmp, error_message: 'the command needs OpenMP')
jansson = dependency('jansson', required: tool)
if not jansson.found()
  subdir_done()
endif

# The reader stands alone, so that it can be fuzzed.
safetensors_dep = declare_dependency(
  sources: files(
    'io/console.c',
    'io/files.c',
    'io/json.c',
    'io/safetensors.c',
    'io/tensor.c',
    'io/text.c',
  ),
  compile_args: ['-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64'],
  include_directories: '.',
  dependencies: [jansson, lanequant_dep],
)

lanequant_tool = executable(
  'lanequant',
  'main.c',
  'options.c',
  'convert/convert.c',
  'convert/extras.c',
  'convert/plan.c',
  'convert/replaced.c',
  'convert/shards.c',
  'convert/summary.c',
  'convert/twins.c',
  'convert/visitors.c',
  'io/json_file.c',
  'io/leftovers.c',
  'io/output.c',
  'io/permissions.c',
  'model/checkpoint.c',
  'model/declared.c',
  'model/schemes.c',
  'model/weights.c',
  'report/compare.c',
  'report/inspect.c',
  'run/run.c',
  'stream/sweep.c',
  'stream/tally.c',
  'stream/tiles.c',
  dependencies: [safetensors_dep, operators_dep, openmp, dependency('threads')],
  install: true,
)
