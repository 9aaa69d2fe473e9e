# NEON's dot products take only bytes.
word_tiers = {}
foreach tier, flags : dot_tiers
  if tier != 'neon_dotprod'
    word_tiers += {tier: flags}
  endif
endforeach

direct_tiers = {}
if 'avx512_vbmi' in backends
  direct_tiers += {'avx512': [backends['avx512_vbmi'], '-DLQ_VNNI', '-mavx512vnni']}
endif

# gcc would keep addresses in vector registers, at the cost of the operations that bound the loops.
attention_args = product_args + constant_args

families += {
  'cache': [files('cache.c'), backends, attention_args],
  'attention': [files('attention.c'), word_tiers, attention_args],
  'direct': [files('direct.c'), direct_tiers, attention_args],
}
