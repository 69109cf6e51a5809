add_executable(c_test c/test.c)
fusile_configure_target(c_test)
target_link_libraries(c_test PRIVATE fusile::fusile)
fusile_add_test(c COMMAND c_test ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/c/scores.fusile)

if(FUSILE_BUILD_PYTHON)
    set(folder ${CMAKE_CURRENT_SOURCE_DIR}/python)
    fusile_add_pytests(python SHARDS 2 ARGUMENTS -k "not (opencl or webgpu)" ${folder})
    fusile_add_pytests(python.opencl_and_webgpu SHARDS 4 SAMPLED ARGUMENTS -k "opencl or webgpu" ${folder})
endif()

if(NOT FUSILE_SANITIZE)
    fusile_add_test(elixir COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging/elixir ${PROJECT_BINARY_DIR})
endif()
