library_sources = files(
  'amax.c',
  'backend.c',
  'blocks.c',
  'check.c',
  'conversion.c',
  'cpu.c',
  'groups.c',
  'ops/affine.c',
  'ops/amct.c',
  'ops/block_dequant.c',
  'ops/block_quant.c',
  'ops/cast.c',
  'ops/flat_quant.c',
  'ops/grouped_quant_max.c',
  'ops/linear.c',
  'ops/linear_pack.c',
  'ops/matmul.c',
  'ops/mx_quant.c',
  'ops/nv_quant.c',
  'registry.c',
  'search.c',
  'tasks.c',
  'tensor.c',
  'types.c',
)
subdir('products')
subdir('flat')

lanequant = library(
  'lanequant',
  library_sources,
  objects: kernel_objects,
  c_args: [
    library_args,
    exact_args,
    safety_args,
    '-DLQ_VERSION="@0@"'.format(meson.project_version()),
  ],
  include_directories: library_include,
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
