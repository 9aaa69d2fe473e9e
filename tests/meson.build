cmocka = dependency('cmocka', required: tests.disable_auto_if(host_machine.system() != 'linux'))
if not cmocka.found()
  subdir_done()
endif

test_args = ['-D_DEFAULT_SOURCE', '-D_USE_MATH_DEFINES']
test_args += ['-DPROJECT_VERSION="@0@"'.format(meson.project_version())]
test_deps = [cmocka, dependency('threads'), lanequant_dep]
# Sanitizers and emulated vectors make the library's frames larger than those that it ships with.
is_emulated = cc.cmd_array()[0].endswith('emulated-x86/cc')
has_usual_frames = get_option('b_sanitize') == 'none' and not is_emulated
# On s390x, gcc would otherwise work out the reference's float expressions in double.
exact_floats = cc.get_supported_arguments('-fexcess-precision=fast')
support = static_library(
  'support',
  'reference/attention.c',
  'reference/feedback.c',
  'reference/formats.c',
  'reference/gguf.c',
  'reference/linear.c',
  'reference/operators.c',
  'reference/products.c',
  'reference/search.c',
  'support/call.c',
  'support/check.c',
  'support/frozen_attention.c',
  'support/frozen_calls.c',
  'support/host.c',
  'support/invoke.c',
  'support/random.c',
  'support/random_calls.c',
  'support/spoil.c',
  'support/stack.c',
  'support/stage.c',
  'support/suite.c',
  'support/system.c',
  'support/tensors.c',
  c_args: test_args + exact_floats + (has_usual_frames ? [] : ['-DUNUSUAL_FRAMES']),
  dependencies: test_deps,
  override_options: 'optimization=2',
)
support_dep = declare_dependency(
  link_with: support,
  compile_args: test_args,
  include_directories: '.',
  dependencies: test_deps,
)

# The tests that ThreadSanitizer runs.
threaded_tests = {
  'attention': 'threads*',
  'back_ends': 'concurrent*',
  'flat_quant': '*',
  'linear': 'every_row_count',
  'linear_packing': 'threads*',
  'matmul': '*',
  'properties': '*threads*',
}

# The slowest come first, so that they overlap the rest.
suites = [
  'encoding',
  'decoding',
  'properties',
  'extreme_sums',
  'large',
  'linear',
  'attention',
  'matmul',
  'flat_quant',
  'feedback',
  'gguf',
  'kernels',
  'search',
  'casts',
  'weights',
  'digests',
  'known_faults',
  'attention_faults',
  'linear_faults',
  'linear_packing',
  'linear_shares',
  'binary_compatibility',
  'refused_linear',
  'refused_options',
  'refused_tensors',
  'back_ends',
  'queries',
]
# Windows has no fork, and no way to give a thread its stack.
if has_usual_frames and host_machine.system() != 'windows'
  suites += 'small_stacks'
endif

foreach name : suites
  program = executable(
    name,
    'suites' / name + '.c',
    dependencies: support_dep,
    # These check what no call can show, and so read two of the library's own headers.
    include_directories: name in ['linear_shares', 'refused_linear'] ? '..' : [],
    override_options: 'optimization=1',
  )
  test(name, program, suite: 'library', timeout: 1800)
  if get_option('b_sanitize') == 'thread' and name in threaded_tests
    test(name + '-threaded', program, args: threaded_tests[name], suite: 'threads', timeout: 1800)
  endif
endforeach

is_plain_linux = host_machine.system() == 'linux' and get_option('b_sanitize') == 'none'
if get_option('default_library') == 'both' and is_plain_linux
  test(
    'symbols',
    find_program('check-symbols'),
    args: [
      find_program('nm').full_path(),
      files('../include/lanequant.h'),
      lanequant.get_shared_lib().full_path(),
      lanequant.get_static_lib().full_path(),
    ],
    depends: [lanequant.get_shared_lib(), lanequant.get_static_lib()],
    suite: 'symbols',
  )
endif

subdir('tool')
subdir('checkpoints')
if get_option('fuzz')
  subdir('fuzz')
endif
