# NEON's dot products take only bytes.
word_tiers = {}
foreach tier, flags : dot_tiers
  if tier != 'neon_dotprod'
    word_tiers += {tier: flags}
  endif
endforeach

families += {
  'cache': [files('cache.c'), backends, product_args],
  'attention': [files('attention.c'), word_tiers, product_args],
}
