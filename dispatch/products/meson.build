library_sources += files(
  'activations.c',
  'gemv.c',
  'linear.c',
  'matmul.c',
  'multiply.c',
  'packed.c',
  'panels.c',
  'plan.c',
  'product.c',
  'redo.c',
  'routes.c',
  'threads.c',
)
