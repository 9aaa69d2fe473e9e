families += {'feedback': [files('sweep.c'), base_tiers, []]}
