# What other projects get: by `cmake --install` and find_package, or by FetchContent.
include(CMakePackageConfigHelpers)

get_property(backends GLOBAL PROPERTY FUSILE_MODULES)

# Building any target that links the library also builds the back ends that it will load. They
# link the library themselves, so they are exempt, or that would be a cycle.
add_library(fusile_backends INTERFACE)
add_dependencies(fusile_backends ${backends})
set_target_properties(${backends} PROPERTIES FUSILE_IS_BACKEND ON)
set(unless_backend $<NOT:$<BOOL:$<TARGET_PROPERTY:FUSILE_IS_BACKEND>>>)
target_link_libraries(fusile INTERFACE $<BUILD_INTERFACE:$<${unless_backend}:fusile_backends>>)

# Paths within the installation are relative, so it can be moved.
set_target_properties(fusile ${backends} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS fusile EXPORT fusile COMPONENT runtime)

# The generator of a library that has only MODELS.
add_executable(fusile_generator share/fusile/generator_main.cpp)
add_executable(fusile::generator ALIAS fusile_generator)
fusile_configure_target(fusile_generator)
target_link_libraries(fusile_generator PRIVATE fusile)
set_target_properties(fusile_generator PROPERTIES
    OUTPUT_NAME generator EXPORT_NAME generator
    RUNTIME_OUTPUT_DIRECTORY ${FUSILE_LIBRARY_DIR}/fusile
    INSTALL_RPATH $ORIGIN/.. INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS fusile_generator EXPORT fusile DESTINATION ${CMAKE_INSTALL_LIBDIR}/fusile)

foreach(module IN LISTS backends)
    get_target_property(folder ${module} FUSILE_FOLDER)
    file(RELATIVE_PATH to_library /${folder} /)
    set_target_properties(${module} PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
    install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${folder} COMPONENT runtime)
endforeach()
# No package manager keeps wgpu-native up, and its folder may go with the build's.
if(TARGET fusile_webgpu)
    file(REAL_PATH ${FUSILE_WGPU_LIBRARY} wgpu_file)
    install(FILES ${wgpu_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/fusile/webgpu COMPONENT runtime)
    set_property(TARGET fusile_webgpu APPEND PROPERTY INSTALL_RPATH $ORIGIN/webgpu)
endif()
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY share/ TYPE DATA)
# Compiled graphs include the drivers' own headers, by their paths in src.
set(drivers_dir ${CMAKE_INSTALL_DATADIR}/fusile/drivers)
foreach(folder IN ITEMS common cpu cuda opencl webgpu)
    install(DIRECTORY src/runtime/${folder} DESTINATION ${drivers_dir}/runtime)
endforeach()
foreach(header IN ITEMS base/os/float_mode.hpp base/sizes/op.hpp base/types/convolution.hpp base/types/elimination.hpp
                        base/types/tensor_map.hpp plan/library_call.hpp)
    cmake_path(GET header PARENT_PATH folder)
    install(FILES src/${header} DESTINATION ${drivers_dir}/${folder})
endforeach()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/fusile)

if(FUSILE_BUILD_TOOLS)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(fusile_command PROPERTIES
        INSTALL_RPATH $ORIGIN/${bin_to_lib}
        INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS fusile_command)
endif()

# Every dependency is private to the shared library, so the package has none to find.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fusile)
install(EXPORT fusile NAMESPACE fusile:: FILE fusile-targets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(fusile-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_package_config_file(cmake/fusile-config.cmake.in fusile-config.cmake
    INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_DATADIR
    NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
install(FILES cmake/graphs.cmake ${PROJECT_BINARY_DIR}/fusile-config.cmake
              ${PROJECT_BINARY_DIR}/fusile-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/fusile.pc.in fusile.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fusile.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
