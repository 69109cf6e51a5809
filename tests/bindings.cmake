add_executable(c_test c/test.c)
fusile_configure_target(c_test)
target_link_libraries(c_test PRIVATE fusile::fusile)
fusile_add_test(c COMMAND c_test ${CMAKE_CURRENT_BINARY_DIR})

if(FUSILE_BUILD_PYTHON)
    fusile_add_pytests(python ARGUMENTS ${CMAKE_CURRENT_SOURCE_DIR}/python)
endif()

if(NOT FUSILE_SANITIZE)
    fusile_add_test(elixir COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packaging/elixir ${PROJECT_BINARY_DIR})
endif()
