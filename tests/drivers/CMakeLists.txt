# Drivers that this machine does not have. The program defines some of their functions, and the back
# ends find those before the real ones.
if(NOT TARGET fusile_opencl OR NOT TARGET fusile_webgpu)
    return()
endif()
find_package(OpenCL REQUIRED)
add_executable(other_drivers_tests other_drivers_test.cpp)
fusile_configure_target(other_drivers_tests)
target_compile_options(other_drivers_tests PRIVATE -O0)
set_target_properties(other_drivers_tests PROPERTIES ENABLE_EXPORTS ON)
target_include_directories(other_drivers_tests PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(other_drivers_tests PRIVATE fusile::fusile GTest::gmock_main ${CMAKE_DL_LIBS})
fusile_add_test(other_drivers COMMAND other_drivers_tests --gtest_brief=1)
