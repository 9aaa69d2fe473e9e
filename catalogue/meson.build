# One description of each operator, for the programs that call operators by name.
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
      'products.c',
      'scaled.c',
    ),
    include_directories: '..',
    dependencies: lanequant_dep,
    gnu_symbol_visibility: 'hidden',
    build_by_default: false,
  ),
  include_directories: '..',
  dependencies: lanequant_dep,
)
