# Takes lanequant from the git repository URL, or else from the folder `lanequant`.
cmake_minimum_required(VERSION 3.18)
project(consumer C CXX)

if(URL)
  include(FetchContent)
  FetchContent_Declare(lanequant GIT_REPOSITORY ${URL} GIT_TAG ${TAG})
  FetchContent_MakeAvailable(lanequant)
else()
  add_subdirectory(lanequant)
endif()

foreach(library lanequant static)
  add_executable(with_${library} ../cmake/consumer.cpp)
  target_link_libraries(with_${library} PRIVATE lanequant::${library})
endforeach()
add_executable(back_ends back_ends.c)
target_link_libraries(back_ends PRIVATE lanequant::static)
