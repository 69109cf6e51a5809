execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# With nanobind's own code in a package apart, one module serves every Python from 3.11 on.
nanobind_add_module(fusile_python_core NB_SUPPRESS_WARNINGS NB_DOMAIN fusile
                    BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
                    STABLE_ABI_VERSION 3.11 ${sources})
fusile_configure_target(fusile_python_core)
target_link_libraries(fusile_python_core PRIVATE fusile::fusile)

# The build tree has the whole package, for PYTHONPATH and for mypy.
set(package ${PROJECT_BINARY_DIR}/python/fusile)
set_target_properties(fusile_python_core PROPERTIES
    OUTPUT_NAME _core
    LIBRARY_OUTPUT_DIRECTORY ${package}
    INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package})
# A module that was deleted must not leave its link behind.
file(GLOB_RECURSE old_links ${package}/*.py)
list(FILTER old_links EXCLUDE REGEX /_ops/)
file(REMOVE ${old_links} ${package}/py.typed)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS fusile/*.py fusile/*.pyi fusile/py.typed)
foreach(module IN LISTS modules)
    file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR}/fusile ${module})
    get_filename_component(folder ${package}/${name} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

# As an installation does, this tells torch.compile of the back end.
set(record ${PROJECT_BINARY_DIR}/python/fusile-${PROJECT_VERSION}.dist-info)
file(WRITE ${record}/METADATA "Name: fusile\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${record}/entry_points.txt "[torch_dynamo_backends]\nfusile = fusile.torch:backend\n")

# The ops' functions follow from the library's table, and so are written once that is built.
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_ops.py)
add_custom_command(OUTPUT ${package}/_ops/__init__.py
    COMMAND ${Python_EXECUTABLE} -B ${generator} $<TARGET_FILE:fusile_python_core> ${package}/_ops
    DEPENDS fusile fusile_python_core ${generator} ${modules}
    COMMENT "Writing the Python functions of the ops"
    VERBATIM)
add_custom_target(fusile_python ALL DEPENDS ${package}/_ops/__init__.py)

if(NOT SKBUILD)
    return()
endif()
# In a wheel the package's folder is the prefix, and pip puts NVIDIA's libraries beside that.
foreach(folder IN ITEMS cu13 cublas cuda_nvrtc cudnn cusolver nccl)
    set_property(TARGET fusile APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../nvidia/${folder}/lib)
    set_property(TARGET fusile_cuda APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../../nvidia/${folder}/lib)
endforeach()
install(TARGETS fusile_python_core LIBRARY DESTINATION .)
install(DIRECTORY ${package}/_ops DESTINATION . FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
