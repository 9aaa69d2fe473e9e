# scripts/llama-cpp adds this to llama.cpp's build.

# Most of llama.cpp's programs look for plug-ins only if the CPU's back end is one too. ggml then
# refuses GGML_NATIVE, so its own choice of instructions is turned off and the flag is given below.
set(GGML_BACKEND_DL ON CACHE BOOL "")
foreach(option NATIVE SSE42 AVX AVX2 BMI2 FMA F16C)
  set(GGML_${option} OFF CACHE BOOL "")
endforeach()

# The server's web page would be downloaded during the build, in a version that nothing pins.
set(LLAMA_USE_PREBUILT_UI OFF CACHE BOOL "" FORCE)

# ggml does the arithmetic, and keeps its -O3. The code around it builds sooner with -O2.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Its warnings are its own makers' business, and would bury the progress.
add_compile_options(-w)

function(lanequant_set_options)
  foreach(target ggml-base ggml-cpu)
    target_compile_options(${target} PRIVATE -O3)
  endforeach()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
    target_compile_options(ggml-cpu PRIVATE -march=native)
  else()
    target_compile_options(ggml-cpu PRIVATE -mcpu=native)
  endif()
  # lq-bench links to it by this name, so that LD_LIBRARY_PATH can choose another build.
  target_link_options(ggml-cpu PRIVATE LINKER:-soname,libggml-cpu.so)

  foreach(target llama-completion llama-perplexity)
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/flush_log.cc)
  endforeach()

  # It only writes models for the tests.
  target_compile_options(test-llama-archs PRIVATE -O0)
endfunction()

cmake_language(DEFER CALL lanequant_set_options)
