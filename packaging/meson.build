install_headers('../include/lanequant.h')

import('pkgconfig').generate(lanequant, description: 'Hand-vectorised CPU quantisation kernels')

# From templates, because Meson's cmake module would make CMake a build dependency.
cmake_dir = get_option('libdir') / 'cmake/lanequant'
prefix = get_option('prefix')
libdir = prefix / get_option('libdir')

static_file = ''
shared_file = ''
if get_option('default_library') != 'shared'
  static_file = libdir / 'liblanequant.a'
endif
if get_option('default_library') != 'static'
  # On Windows this is the import library, which is what a program links to.
  suffix = {'darwin': 'dylib', 'windows': 'dll.a'}.get(host_machine.system(), 'so')
  shared_file = libdir / 'liblanequant.' + suffix
endif

cmake_values = {
  'version': meson.project_version(),
  'cmake_dir': prefix / cmake_dir,
  'include_dir': prefix / get_option('includedir'),
  'static_file': static_file,
  'shared_file': shared_file,
  'libm': libm.found() ? 'm' : '',
}
foreach name : ['lanequant-config.cmake', 'lanequant-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    install_dir: cmake_dir,
    install_tag: 'devel',
  )
endforeach
