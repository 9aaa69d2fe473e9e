# For projects that take lanequant through FetchContent or add_subdirectory. Meson still builds the
# library, with the parent's C compiler and flags. This defines:
#   lanequant::lanequant  the shared library if BUILD_SHARED_LIBS is on, or else the static one
#   lanequant::static     the static library
cmake_minimum_required(VERSION 3.18)
project(lanequant C)

set(LANEQUANT_MESON_OPTIONS "" CACHE STRING "Options for `meson setup`, such as -Dbackends=avx2")
if(MSVC)
  message(FATAL_ERROR "lanequant needs gcc or clang, with gcc's command line")
endif()
find_program(LANEQUANT_MESON meson REQUIRED)
find_path(LANEQUANT_SIMDE_DIR simde/x86/sse4.1.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)

set(build "${CMAKE_CURRENT_BINARY_DIR}/meson")
set(prefix "${CMAKE_CURRENT_BINARY_DIR}/installed")
include("${CMAKE_CURRENT_LIST_DIR}/packaging/meson-setup.cmake")

set(static "${prefix}/lib/liblanequant.a")
set(shared "${prefix}/lib/liblanequant${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(files "${static}")
set(kinds static)
if(BUILD_SHARED_LIBS)
  if(WIN32)
    set(shared "${shared}.a") # the import library; the DLL is in installed/bin
  endif()
  list(APPEND files "${shared}")
  set(kinds both)
endif()

lanequant_meson_setup("${build}" "--prefix=${prefix}" -Dauto_features=disabled
  -Ddefault_library=${kinds} ${LANEQUANT_MESON_OPTIONS})

# This runs in every build, but touches the files only when Meson has rebuilt them.
add_custom_target(lanequant_build ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=DESTDIR
          "${LANEQUANT_MESON}" install -C "${build}" --only-changed --quiet
  BYPRODUCTS ${files}
  VERBATIM USES_TERMINAL)

function(lanequant_import target file)
  add_library(${target} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${file}")
  target_include_directories(${target} INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
  target_link_libraries(${target} INTERFACE $<$<BOOL:${UNIX}>:m>)
  add_dependencies(${target} lanequant_build)
endfunction()

list(GET files -1 preferred)
lanequant_import(lanequant::lanequant "${preferred}")
lanequant_import(lanequant::static "${static}")
