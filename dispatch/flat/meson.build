library_sources += files('factors.c', 'plan.c', 'tokens.c')
