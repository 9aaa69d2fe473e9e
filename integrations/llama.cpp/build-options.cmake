# scripts/llama-cpp adds this to llama.cpp's build.

# Most of llama.cpp's programs look for plug-ins only if the CPU's back end is one too. ggml then
# refuses GGML_NATIVE, so its own choice of instructions is turned off and the flag is given below.
set(GGML_BACKEND_DL ON CACHE BOOL "")
foreach(option NATIVE SSE42 AVX AVX2 BMI2 FMA F16C)
  set(GGML_${option} OFF CACHE BOOL "")
endforeach()

function(lanequant_set_options)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
    target_compile_options(ggml-cpu PRIVATE -march=native)
  else()
    target_compile_options(ggml-cpu PRIVATE -mcpu=native)
  endif()
  # lq-bench links to it by this name, so that LD_LIBRARY_PATH can choose another build.
  target_link_options(ggml-cpu PRIVATE LINKER:-soname,libggml-cpu.so)

  # ggml does the arithmetic, and keeps its -O3. To shorten the build, the code around it gets -O1,
  # or -O0 where it runs only at start-up.
  target_compile_options(llama PRIVATE -O1)
  foreach(target llama-common cpp-httplib llama-bench-impl llama-quantize-impl test-backend-ops)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  set_source_files_properties(common/sampling.cpp TARGET_DIRECTORY llama-common
                              PROPERTIES COMPILE_OPTIONS -O2)
endfunction()

cmake_language(DEFER CALL lanequant_set_options)
