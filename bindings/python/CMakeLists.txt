find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(fusile_python NB_SUPPRESS_WARNINGS NB_DOMAIN fusile ${sources})
fusile_configure_target(fusile_python)
target_link_libraries(fusile_python PRIVATE fusile::fusile)

# The build tree has the whole package, for PYTHONPATH.
set(package ${PROJECT_BINARY_DIR}/python/fusile)
set_target_properties(fusile_python PROPERTIES
    OUTPUT_NAME _core
    LIBRARY_OUTPUT_DIRECTORY ${package}
    INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS fusile/*.py)
foreach(module IN LISTS modules)
    get_filename_component(name ${module} NAME)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

install(TARGETS fusile_python LIBRARY DESTINATION fusile COMPONENT python EXCLUDE_FROM_ALL)
