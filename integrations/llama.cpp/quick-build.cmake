# scripts/llama-cpp adds this to llama.cpp's build, to shorten it. ggml does the arithmetic, and keeps
# its -O3. The code around it gets -O1, or -O0 where it runs only at start-up.
function(lanequant_lower_optimisation)
  target_compile_options(llama PRIVATE -O1)
  foreach(target llama-common cpp-httplib llama-bench-impl llama-quantize-impl test-backend-ops)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  set_source_files_properties(common/sampling.cpp TARGET_DIRECTORY llama-common
                              PROPERTIES COMPILE_OPTIONS -O2)
endfunction()

cmake_language(DEFER CALL lanequant_lower_optimisation)
