foreach name, flags : backends
  if name != 'avx512_vbmi'
    kernel_objects += static_library(
      'search_' + name,
      files('backend.c', 'encode.c', 'fit.c', 'group.c', 'nvfp4.c', 'search.c', 'ties.c'),
      c_args: [flags, kernel_args],
      include_directories: library_include,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endif
endforeach
