cmocka = dependency('cmocka', required: tests.disable_auto_if(host_machine.system() != 'linux'))
if not cmocka.found()
  subdir_done()
endif

test_args = ['-D_DEFAULT_SOURCE', '-DPROJECT_VERSION="@0@"'.format(meson.project_version())]
test_deps = [cmocka, dependency('threads'), lanequant_dep]
support = static_library(
  'support',
  'reference/formats.c',
  'reference/operators.c',
  'reference/products.c',
  'support/call.c',
  'support/host.c',
  'support/random.c',
  'support/random_calls.c',
  'support/stage.c',
  'support/suite.c',
  'support/tensors.c',
  c_args: test_args,
  dependencies: test_deps,
)
support_dep = declare_dependency(
  link_with: support,
  compile_args: test_args,
  include_directories: '.',
  dependencies: test_deps,
)

threaded_tests = {'properties': '*threads*', 'products': '*', 'back_ends': 'concurrent*'}

# The slowest come first, so that they overlap the rest.
foreach name : [
  'sweeps',
  'properties',
  'large',
  'products',
  'casts',
  'digests',
  'known_faults',
  'refusals',
  'back_ends',
  'queries',
]
  program = executable(
    name,
    'suites' / name + '.c',
    dependencies: support_dep,
    override_options: 'optimization=1',
  )
  test(name, program, suite: 'library', timeout: 1800)
  if get_option('b_sanitize') == 'thread' and name in threaded_tests
    test(name + '-threaded', program, args: threaded_tests[name], suite: 'threads', timeout: 1800)
  endif
endforeach

if get_option('default_library') == 'both' and get_option('b_sanitize') == 'none'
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
if get_option('fuzz')
  subdir('fuzz')
endif
