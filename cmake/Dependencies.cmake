# Finds what the build needs, and installs nothing. Of CUDA it needs only headers: the libraries are opened at run time.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

set(kw_advice "On Debian or Ubuntu, ./autotune installs what is missing; see docs/installation.md.")
function(kw_require prefix)
  pkg_search_module(${prefix} QUIET IMPORTED_TARGET GLOBAL ${ARGN})
  if(NOT ${prefix}_FOUND)
    message(FATAL_ERROR "The development files of ${ARGV1} were not found. ${kw_advice}")
  endif()
endfunction()
kw_require(SQLITE sqlite3>=3.35)
kw_require(JANSSON jansson>=2.13)
kw_require(XXHASH libxxhash>=0.8)
kw_require(LUA lua5.4 lua-5.4 lua54 lua>=5.4)

# The first with recent headers: a toolkit, or the Python packages that ./autotune or a wheel's build fetched.
if(KERNWRIGHT_CUDA)
  set(kw_cuda_roots ${KERNWRIGHT_CUDA})
else()
  list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE kw_cuda_packages)
  get_filename_component(kw_cuda_before "${KERNWRIGHT_CUDA_INCLUDE}" DIRECTORY) # a build may configure again without $CUDA_HOME
  set(kw_cuda_roots ${kw_cuda_before} $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${CMAKE_BINARY_DIR}/cuda ${kw_cuda_packages}
                    ${CMAKE_PREFIX_PATH} /usr/local/cuda /opt/cuda /usr)
endif()
foreach(root IN LISTS kw_cuda_roots)
  if(EXISTS ${root}/include/nvrtc.h AND EXISTS ${root}/include/cudaTypedefs.h)
    file(STRINGS ${root}/include/cuda.h kw_cuda_version REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" kw_cuda_version "${kw_cuda_version}")
    if(kw_cuda_version GREATER_EQUAL 12040)
      set(kw_cuda ${root})
      break()
    endif()
  endif()
endforeach()
if(NOT kw_cuda)
  list(JOIN kw_cuda_roots ", " kw_cuda_roots)
  message(FATAL_ERROR "The headers of CUDA 12.4 or later, with NVRTC's, are not in ${kw_cuda_roots}; "
                      "pass -DKERNWRIGHT_CUDA=FOLDER. ${kw_advice}")
endif()
set(KERNWRIGHT_CUDA_INCLUDE ${kw_cuda}/include CACHE INTERNAL "")

# The binaries load NVRTC from this folder. A wheel's build environment is temporary, so anyone could make it again.
unset(KERNWRIGHT_NVRTC_FOLDER CACHE)
if(NOT SKBUILD OR NOT kw_cuda IN_LIST kw_cuda_packages)
  find_path(KERNWRIGHT_NVRTC_FOLDER NAMES libnvrtc.so.13 libnvrtc.so.12 PATHS ${kw_cuda}/lib64 ${kw_cuda}/lib NO_DEFAULT_PATH)
endif()
