include(CMakePackageConfigHelpers)

install(TARGETS autotune kernwright kernwright_rt EXPORT kernwright-targets)
install(DIRECTORY core/include/ runtime/include/ TYPE INCLUDE)
install(PROGRAMS scripts/slurm/tune.sbatch DESTINATION ${CMAKE_INSTALL_DATADIR}/kernwright)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kernwright)
install(EXPORT kernwright-targets NAMESPACE kernwright:: FILE kernwright-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(kernwright-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kernwright-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the .pc file, so that `cmake --install --prefix` and a moved tree both work.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library kernwright kernwright_rt)
  configure_file(cmake/kernwright.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
