lanequant = library(
  'lanequant',
  files('types.c'),
  c_args: '-DLQ_VERSION="@0@"'.format(meson.project_version()),
  include_directories: public_include,
  dependencies: libm,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)

# The project's own programs link statically where they can, so that they run from anywhere.
lanequant_dep = declare_dependency(
  link_with: get_option('default_library') == 'both' ? lanequant.get_static_lib() : lanequant,
  include_directories: public_include,
  dependencies: libm,
)
