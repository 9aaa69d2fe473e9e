readme_example = custom_target(
  input: ['readme.sed', '../README.md'],
  output: 'readme.c',
  command: [find_program('sed'), '-n', '-f', '@INPUT@'],
  capture: true,
)

examples = {
  'readme': readme_example,
  'int8_layer': 'int8_layer.c',
  'flatten_outliers': 'flatten_outliers.c',
  'hif8_cache': 'hif8_cache.c',
  'linear_layer': ['linear_layer.c', 'thread_pool.c'],
}
foreach name, sources : examples
  program = executable(name, sources, dependencies: [lanequant_dep, dependency('threads')])
  test(name, program, suite: 'examples', timeout: 300)
endforeach
