# The reader and writer of checkpoints, which the command and Python share.
checkpoints_dep = dependency('', required: false)
jansson = dependency('jansson', required: tool)
# Files are little-endian, and their bytes go to the library as they are.
if not jansson.found() or host_machine.endian() != 'little' or host_machine.system() == 'windows'
  subdir_done()
endif

checkpoints_args = ['-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64']
checkpoints_include = include_directories('..')
checkpoints = static_library(
  'checkpoints',
  'checkpoint.c',
  'declared.c',
  'decoder.c',
  'encoding.c',
  'operands.c',
  'stale.c',
  'tiles.c',
  'unclaimed.c',
  'weights.c',
  'decode/band.c',
  'decode/finishing.c',
  'decode/reorder.c',
  'decode/scaling.c',
  'decode/scratch.c',
  'files/document.c',
  'files/file.c',
  'files/json.c',
  'files/printable.c',
  'files/problem.c',
  'files/safetensors.c',
  'files/tensor.c',
  'files/text.c',
  'layouts/comfy.c',
  'layouts/compressed_tensors.c',
  'layouts/fitting.c',
  'layouts/flatquant.c',
  'layouts/foreign.c',
  'layouts/fp8.c',
  'layouts/gpt_oss.c',
  'layouts/gptq.c',
  'layouts/modelopt.c',
  'layouts/own.c',
  'layouts/parts.c',
  'layouts/quark.c',
  'layouts/settings.c',
  'layouts/undeclared.c',
  'output/commit.c',
  'output/extras.c',
  'output/files.c',
  'output/leftovers.c',
  'output/output.c',
  'output/permissions.c',
  'output/replaced.c',
  'output/twins.c',
  'write/choose.c',
  'write/configs.c',
  'write/encode.c',
  'write/experts.c',
  'write/ignored.c',
  'write/loaders.c',
  'write/names.c',
  'write/plan.c',
  'write/schemes.c',
  'write/shards.c',
  c_args: checkpoints_args,
  include_directories: checkpoints_include,
  dependencies: [jansson, lanequant_dep, dependency('threads')],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

checkpoints_dep = declare_dependency(
  link_with: checkpoints,
  compile_args: checkpoints_args,
  include_directories: checkpoints_include,
  dependencies: [jansson, lanequant_dep],
)
