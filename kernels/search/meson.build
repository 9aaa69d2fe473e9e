families += {
  'search': [
    files('backend.c', 'encode.c', 'fit.c', 'group.c', 'nvfp4.c', 'search.c', 'ties.c'),
    base_tiers,
    [],
  ],
}
