cmake_minimum_required(VERSION 3.22)
project(kernwright VERSION 0.1.0 DESCRIPTION "Tuned CUDA kernels, loaded by shape" LANGUAGES C)

option(KERNWRIGHT_TESTS "Build the tests, which need cmocka and a C++ compiler" OFF)
set(KERNWRIGHT_SANITIZE "" CACHE STRING "What to pass to -fsanitize, such as address,undefined")
set(KERNWRIGHT_CUDA "" CACHE PATH "A folder with CUDA's include/, and lib/ or lib64/")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(-Wall -Wextra -Wshadow $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>)
if(KERNWRIGHT_SANITIZE)
  add_compile_options(-fsanitize=${KERNWRIGHT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g -O1)
  add_link_options(-fsanitize=${KERNWRIGHT_SANITIZE})
endif()

include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

add_library(kw_common INTERFACE)
target_compile_definitions(kw_common INTERFACE _GNU_SOURCE KW_VERSION="${PROJECT_VERSION}")
target_include_directories(kw_common INTERFACE . core/include runtime/include)
target_include_directories(kw_common SYSTEM INTERFACE ${KERNWRIGHT_CUDA_INCLUDE} ${XXHASH_INCLUDE_DIRS})
target_link_libraries(kw_common INTERFACE PkgConfig::JANSSON PkgConfig::SQLITE Threads::Threads ${CMAKE_DL_LIBS} m)

function(kw_objects name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC kw_common)
endfunction()
kw_objects(kw_base core/*.c cache/*.c runtime/*.c)
kw_objects(kw_no_jit runtime/no_jit/*.c)
kw_objects(kw_jit generator/*.c runtime/jit/*.c)
kw_objects(kw_tuner tuner/*.c tuner/inputs/*.c tuner/report/*.c tuner/search/*.c tuner/worker/*.c)
# A launch crosses several small files, and must cost next to nothing beside the driver's own work.
if(can_inline_across_files AND NOT KERNWRIGHT_SANITIZE)
  set_target_properties(kw_base PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  target_compile_options(kw_base PRIVATE $<$<CONFIG:Release>:-O2> -fno-plt) # -O3's unrolling only adds code to fetch
endif()
target_link_libraries(kw_jit PUBLIC PkgConfig::LUA)
target_link_libraries(kw_tuner PUBLIC PkgConfig::LUA)
set_source_files_properties(generator/libnvrtc.c PROPERTIES
                            COMPILE_DEFINITIONS KW_BUILT_WITH_NVRTC="${KERNWRIGHT_NVRTC_FOLDER}")

file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} cache/*.jsonl
     generator/*.lua tuner/*.lua tuner/*.css scripts/*.lua templates/*.cu templates/*.cuh templates/*.h)
function(kw_embed target)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.c)
  list(JOIN ARGN "|" names)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE paths)
  add_custom_command(OUTPUT ${output} DEPENDS ${paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${names} -DOUTPUT=${output}
                             -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  target_sources(${target} PRIVATE ${output})
endfunction()
kw_embed(kw_jit ${embedded})

# The libraries export the public header alone. Their soname stays .so.1 for as long as old programs keep working.
function(kw_library name)
  add_library(${name} SHARED)
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_include_directories(${name} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
                             "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include;${PROJECT_SOURCE_DIR}/runtime/include>")
  set_target_properties(${name} PROPERTIES VERSION 1.${PROJECT_VERSION} SOVERSION 1)
endfunction()
kw_library(kernwright_rt kw_base kw_no_jit)
kw_library(kernwright kw_base kw_jit)

# Everything, hidden symbols included, for the command and the tests.
add_library(kw_internal STATIC)
target_link_libraries(kw_internal PUBLIC kw_base kw_jit kw_tuner)

kw_objects(kw_command tuner/command/*.c tuner/scripting/*.c)
target_link_libraries(kw_command PUBLIC PkgConfig::LUA)
add_executable(autotune)
target_link_libraries(autotune PRIVATE kw_command kw_internal)

if(SKBUILD OR KERNWRIGHT_TESTS)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
if(KERNWRIGHT_TESTS)
  add_subdirectory(tests)
endif()
