# Files are little-endian, and the command hands their bytes to the library as they are.
tool = tool.require(
  host_machine.endian() == 'little' and host_machine.system() != 'windows',
  error_message: 'the command needs a little-endian POSIX system',
)
tool = tool.require(has_openmp, error_message: 'the command needs OpenMP')
if not tool.allowed() or not checkpoints_dep.found()
  subdir_done()
endif

lanequant_tool = executable(
  'lanequant',
  'main.c',
  'options.c',
  'schemes.c',
  'convert/choose.c',
  'convert/configs.c',
  'convert/convert.c',
  'convert/encode.c',
  'convert/experts.c',
  'convert/extras.c',
  'convert/global_scales.c',
  'convert/ignored.c',
  'convert/importance.c',
  'convert/loaders.c',
  'convert/names.c',
  'convert/plan.c',
  'convert/replaced.c',
  'convert/shards.c',
  'convert/summary.c',
  'convert/twins.c',
  'convert/visitors.c',
  'io/console.c',
  'io/files.c',
  'io/leftovers.c',
  'io/models.c',
  'io/output.c',
  'io/permissions.c',
  'report/compare.c',
  'report/inspect.c',
  'run/run.c',
  'stream/sweep.c',
  'stream/tally.c',
  'stream/worker.c',
  dependencies: [checkpoints_dep, catalogue_dep, openmp, dependency('threads')],
  install: true,
)
