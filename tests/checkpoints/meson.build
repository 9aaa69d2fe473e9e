# These run the command, with the Python that its own tests found.
if not is_variable('tool_python') or not tool_python.found()
  subdir_done()
endif

check_tiles = executable('check-tiles', 'check_tiles.c', dependencies: checkpoints_dep)
test(
  'checkpoints',
  tool_python,
  args: [
    ['-B', '-m', 'pytest', '-q', '-pno:cacheprovider'],
    files('test_layouts.py', 'test_released.py'),
  ],
  env: {'LANEQUANT': lanequant_tool.full_path(), 'CHECK_TILES': check_tiles.full_path()},
  depends: [lanequant_tool, check_tiles],
  suite: 'tool',
  timeout: 600,
)
