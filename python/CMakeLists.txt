# One extension serves every Python from 3.10 on. It holds its own copy of libkernwright, since a wheel has no symlinks.
set(package ${CMAKE_CURRENT_BINARY_DIR}/kernwright)
add_library(_native MODULE native.c arrays.c calls.c driver.c layout.c streams.c)
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(_native PRIVATE Python::Module kw_base kw_jit)
# The process may have a Lua, an SQLite or a libkernwright of its own, and neither copy may bind to the other.
target_link_options(_native PRIVATE LINKER:-Bsymbolic,--exclude-libs=ALL LINKER:--wrap=stdin,--wrap=stdout,--wrap=stderr)
set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS _native DESTINATION kernwright)
  install(TARGETS autotune DESTINATION kernwright/bin)
else()
  # Makes build/python importable, laid out as a wheel is.
  file(MAKE_DIRECTORY ${package}/bin)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/autotune ${package}/bin/autotune SYMBOLIC)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernwright kernwright/*.py*)
  foreach(source IN LISTS sources)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kernwright/${source} ${package}/${source} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kernwright_vllm ${CMAKE_CURRENT_BINARY_DIR}/kernwright_vllm SYMBOLIC)
endif()
