# Files are little-endian, and the command hands their bytes to the library as they are.
tool = tool.require(
  host_machine.endian() == 'little' and host_machine.system() != 'windows',
  error_message: 'the command needs a little-endian POSIX system',
)
if not tool.allowed() or not checkpoints_dep.found()
  subdir_done()
endif

lanequant_tool = executable(
  'lanequant',
  'main.c',
  'options.c',
  'convert/convert.c',
  'convert/fill.c',
  'convert/importance.c',
  'convert/summary.c',
  'convert/visitors.c',
  'io/console.c',
  'io/models.c',
  'report/compare.c',
  'report/inspect.c',
  'run/run.c',
  'stream/sweep.c',
  'stream/tally.c',
  'stream/worker.c',
  dependencies: [checkpoints_dep, catalogue_dep],
  install: true,
)
