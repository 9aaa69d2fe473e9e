if not checkpoints_dep.found()
  error(
    'The Python module needs a little-endian POSIX system, and the headers of the JSON library',
    'Jansson. Install libjansson-dev (Debian, Ubuntu), jansson-devel (Fedora) or jansson (Homebrew,',
    'conda-forge), and pkg-config.',
  )
endif

python = import('python').find_installation(pure: false)

python.extension_module(
  '_native',
  files(
    'arguments.c',
    'attention.c',
    'checkpoint.c',
    'module.c',
    'parallel.c',
    'schemes.c',
    'writing.c',
  ),
  dependencies: [
    catalogue_dep,
    checkpoints_dep,
    python.dependency().as_system(),
    cc.find_library('dl', required: false),
  ],
  # Keeps this copy of the library apart from any other that the process has loaded.
  link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  subdir: 'lanequant',
  install: true,
)

install_subdir(
  'lanequant',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: [
    '__pycache__',
    'compress/__pycache__',
    'torch/__pycache__',
    'torch/_feedback/__pycache__',
  ],
  # A developer may have linked the built extension into the source folder.
  exclude_files: '_native' + python.get_variable('EXT_SUFFIX'),
)
