# For the programs that call operators by name: a description of each, and threads to run them on.
catalogue_dep = declare_dependency(
  link_with: static_library(
    'catalogue',
    files(
      'ascend.c',
      'attention.c',
      'blocks.c',
      'call.c',
      'catalogue.c',
      'flat.c',
      'pool.c',
      'products.c',
      'scaled.c',
    ),
    include_directories: '..',
    dependencies: [lanequant_dep, dependency('threads')],
    gnu_symbol_visibility: 'hidden',
    build_by_default: false,
  ),
  include_directories: '..',
  dependencies: [lanequant_dep, dependency('threads')],
)
