enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)

# Tests find the stand-in by putting this folder on LD_LIBRARY_PATH; the product has no switch for it.
set(stand_in_folder ${PROJECT_BINARY_DIR}/stand_in)
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(stand_in SHARED ${stand_in_sources})
target_include_directories(stand_in PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/templates)
target_include_directories(stand_in SYSTEM PRIVATE ${KERNWRIGHT_CUDA_INCLUDE})
target_link_libraries(stand_in PRIVATE ${CMAKE_DL_LIBS})
target_link_options(stand_in PRIVATE LINKER:-Bsymbolic)
target_compile_options(stand_in PRIVATE -ftls-model=initial-exec) # its kernels read threadIdx all the time
set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})
add_custom_command(TARGET stand_in POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${stand_in_folder}/libnvidia-ml.so.1)

# The harness names this in KERNWRIGHT_NVRTC; the product has no switch for it either.
find_library(real_nvrtc NAMES libnvrtc.so.13 libnvrtc.so.12 HINTS ${KERNWRIGHT_NVRTC_FOLDER} NO_CACHE REQUIRED)
add_library(nvrtc_cache MODULE nvrtc_cache/nvrtc_cache.c)
target_compile_definitions(nvrtc_cache PRIVATE _GNU_SOURCE)
target_include_directories(nvrtc_cache SYSTEM PRIVATE ${KERNWRIGHT_CUDA_INCLUDE})
target_link_libraries(nvrtc_cache PRIVATE -Wl,--no-as-needed ${real_nvrtc} PkgConfig::XXHASH ${CMAKE_DL_LIBS})
set_target_properties(nvrtc_cache PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder})
foreach(user autotune stand_in kw_internal)
  add_dependencies(${user} nvrtc_cache)
endforeach()

kw_objects(kw_test_support support/*.c)
target_link_libraries(kw_test_support PUBLIC PkgConfig::CMOCKA PkgConfig::LUA)

# One program for each file. The Python tests run them, from the plain build only on a GPU; it links them slowly.
option(KERNWRIGHT_TEST_PROGRAMS "Build the programs of tests/unit, tests/runtime and tests/gpu by default" ON)
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c runtime/test_*.c gpu/*.c)
foreach(source IN LISTS programs)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  add_dependencies(${name} stand_in)
  if(name STREQUAL "test_threads") # TSan's build is of this alone, and need not compile the tuner
    target_link_libraries(${name} PRIVATE kw_test_support kw_base kw_jit)
  else()
    target_link_libraries(${name} PRIVATE kw_test_support kw_internal)
  endif()
  if(NOT KERNWRIGHT_TEST_PROGRAMS)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()

# These two carry made-up shipped winners for the pick kernel. Their own table of files displaces the library's.
add_library(kw_test_files OBJECT)
target_link_libraries(kw_test_files PRIVATE kw_common)
kw_embed(kw_test_files ${embedded} tests/data/shipped.jsonl)
add_executable(autotune_shipping)
target_link_libraries(autotune_shipping PRIVATE kw_command kw_test_files kw_internal)
target_link_libraries(test_resolve PRIVATE kw_test_files)

# Programs that see only the public interface. The stand-in lends them libcuda's symbols, but is not on their path.
foreach(source examples/attention.c examples/decode.c benchmark/host_time.c)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PRIVATE ${KERNWRIGHT_CUDA_INCLUDE})
  target_link_libraries(${name} PRIVATE kernwright_rt stand_in m)
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../lib)
endforeach()
