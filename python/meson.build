python = import('python').find_installation(pure: false)

python.extension_module(
  '_native',
  files('module.c', 'arguments.c', 'team.c'),
  dependencies: [lanequant_dep, python.dependency().as_system(), dependency('threads')],
  # Keeps this copy of the library apart from any other that the process has loaded.
  link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  subdir: 'lanequant',
  install: true,
)

python.install_sources(
  'lanequant/__init__.py',
  'lanequant/_arrays.py',
  'lanequant/_blocks.py',
  'lanequant/_matrix.py',
  'lanequant/_native.pyi',
  'lanequant/_scaled.py',
  'lanequant/_types.py',
  'lanequant/py.typed',
  subdir: 'lanequant',
)
