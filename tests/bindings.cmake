add_executable(c_test c/test.c)
fusile_configure_target(c_test)
target_link_libraries(c_test PRIVATE fusile::fusile)
fusile_add_test(c COMMAND c_test ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/c/scores.fusile)

find_package(Threads REQUIRED)
add_executable(c_tracing_test c/tracing_test.c)
fusile_configure_target(c_tracing_test)
target_link_libraries(c_tracing_test PRIVATE fusile::fusile Threads::Threads)
fusile_add_test(c.tracing COMMAND c_tracing_test)

if(FUSILE_BUILD_PYTHON)
    set(folder ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set(pages ${folder}/test_pages.py)
    fusile_add_pytests(python.pages LABEL full ARGUMENTS ${pages})
    fusile_add_pytests(python SHARDS 2 ARGUMENTS -k "not (opencl or webgpu)" ${folder})
    fusile_add_pytests(python.opencl_and_webgpu SHARDS 12 SAMPLED ARGUMENTS -k "opencl or webgpu" ${folder}
                       --ignore=${pages})
    fusile_add_pytests(python.numpy SHARDS 2 SAMPLED ARGUMENTS ${CMAKE_CURRENT_SOURCE_DIR}/numpy_api)
endif()

if(NOT FUSILE_SANITIZE)
    fusile_add_test(elixir COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging/elixir ${PROJECT_BINARY_DIR})
endif()
