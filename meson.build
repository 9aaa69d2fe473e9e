project(
  'lanequant',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: [
    'buildtype=release',
    'c_std=c11',
    'default_library=both',
    # On a Debian without dpkg-dev, Meson would choose lib64, where nothing looks.
    'libdir=lib',
    'warning_level=2',
  ],
)

cc = meson.get_compiler('c')
# The tests' reference and the benchmark's peers must round each step, as the library does.
add_project_arguments('-ffp-contract=off', '-Wshadow', '-Wvla', language: 'c')
# clang warns of each loop that it can't unroll or vectorise as asked, as under a sanitizer.
add_project_arguments(cc.get_supported_arguments('-Wno-pass-failed'), language: 'c')

public_include = include_directories('include')
libm = cc.find_library('m', required: false)

subdir('kernels')
subdir('dispatch')

meson.override_dependency('lanequant', lanequant_dep)
if not meson.is_subproject()
  subdir('packaging')
endif

tool = get_option('tool').disable_auto_if(meson.is_subproject())
bench = get_option('bench').disable_auto_if(meson.is_subproject())
tests = get_option('tests').disable_auto_if(meson.is_subproject())
if bench.allowed() or get_option('llama_cpp') != ''
  # Not dependency('openmp'): Meson 1.0 rejects the OpenMP version of recent compilers.
  has_openmp = cc.has_function('omp_get_wtime', prefix: '#include <omp.h>', args: '-fopenmp')
  openmp = declare_dependency(compile_args: '-fopenmp', link_args: '-fopenmp')
endif
if tool.allowed() or bench.allowed() or tests.allowed() or get_option('python')
  subdir('catalogue')
endif
if tool.allowed() or get_option('python')
  subdir('checkpoints')
endif
if tool.allowed()
  subdir('tools')
endif
if get_option('python')
  subdir('python')
endif
if get_option('llama_cpp') != ''
  subdir('integrations/llama.cpp')
endif
if bench.allowed()
  subdir('bench')
endif
if tests.allowed()
  subdir('examples')
  subdir('tests')
endif
