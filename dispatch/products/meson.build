library_sources += files(
  'activations.c',
  'linear.c',
  'multiply.c',
  'packed.c',
  'panels.c',
  'plan.c',
  'routes.c',
)
