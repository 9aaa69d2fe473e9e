bench = bench.require(has_openmp, error_message: 'the benchmark needs OpenMP')
if not bench.allowed()
  subdir_done()
endif

sources = files(
  'attention.c',
  'call.c',
  'cases.c',
  'check.c',
  'data.c',
  'fail.c',
  'job.c',
  'listed.c',
  'main.c',
  'options.c',
  'peers/plain_tables.c',
  'race.c',
  'report.c',
)
dependencies = [lanequant_dep, openmp]
found_peers = []
rivals = []

# The limits and plain C are built for each back end's instructions, and at -O3 in any build type.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-march=haswell'],
    'avx512': ['-march=skylake-avx512', '-mprefer-vector-width=512'],
  }
endif
parts = {
  'limits': {'sources': files('limits.c'), 'flags': ['-ffp-contract=fast']},
  'plain': {
    'sources': files('peers/plain.c', 'peers/plain_matrix.c', 'peers/plain_search.c'),
    # Neither flag changes a result; they let gcc vectorise comparisons and floorf.
    'flags': ['-fno-trapping-math', '-fno-math-errno'],
  },
}
foreach name, flags : instruction_sets
  foreach part, setup : parts
    rivals += static_library(
      part + '_' + name,
      setup['sources'],
      c_args: [flags, setup['flags'], '-DBENCH_ISA=' + name],
      dependencies: openmp,
      include_directories: public_include,
      override_options: 'optimization=3',
    )
  endforeach
endforeach

# OpenBLAS is loaded as the benchmark runs.
if host_machine.system() != 'windows'
  sources += files('peers/openblas.c')
  dependencies += dependency('dl')
  found_peers += '-DHAVE_OPENBLAS'
endif

highway = dependency('libhwy', version: '>=1.0.3', required: false)
if highway.found() and add_languages('cpp', native: false, required: false)
  rivals += static_library(
    'highway',
    'peers/highway.cc',
    cpp_args: [
      '-ffp-contract=off',
      '-fno-exceptions',
      '-DHWY_WANT_AVX3_DL',
      '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)',
    ],
    dependencies: highway,
    include_directories: public_include,
    override_options: ['cpp_std=c++17', 'optimization=3'],
  )
  sources += files('peers/highway_entry.c')
  found_peers += '-DHAVE_HIGHWAY'
endif

# "noblas" stands in for the BLAS that libxsmm would call for shapes that it can't generate.
libxsmm = dependency('libxsmmnoblas', version: ['>=1.17', '<2'], required: false)
if libxsmm.found() and host_machine.cpu_family() == 'x86_64'
  sources += files('peers/xsmm.c')
  dependencies += libxsmm
  found_peers += '-DHAVE_LIBXSMM'
endif

if get_option('llama_cpp') != '' and ggml_cpu.found()
  sources += files('peers/ggml.c')
  dependencies += [ggml_base, ggml_cpu]
  found_peers += '-DHAVE_GGML'
endif

lq_bench = executable(
  'lq-bench',
  sources,
  c_args: [found_peers, '-DCPU_FAMILY="@0@"'.format(host_machine.cpu_family())],
  dependencies: dependencies,
  link_with: rivals,
  link_language: 'c', # the C++ compiler may come with another OpenMP runtime
)

test('peers give the same output', lq_bench, args: '--check', suite: 'bench', timeout: 300)
