find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(fusile_tests ${sources})
fusile_configure_target(fusile_tests)
target_include_directories(fusile_tests PRIVATE .)
target_link_libraries(fusile_tests PRIVATE fusile_internals GTest::gtest GTest::gmock)
# The tests spend their time in the library, and optimising them would double the build.
target_compile_options(fusile_tests PRIVATE -O0)
get_property(backends GLOBAL PROPERTY FUSILE_BACKENDS)
add_dependencies(fusile_tests ${backends})

# The reference, though, does its own arithmetic.
file(GLOB reference support/reference*.cpp)
set_source_files_properties(${reference} PROPERTIES COMPILE_OPTIONS -O1)

# Each ctest test is one process for many GoogleTest tests, because opening devices takes time.
function(fusile_add_tests name filter)
    cmake_parse_arguments(PARSE_ARGV 2 test "" "LABEL" "")
    add_test(NAME ${name} COMMAND fusile_tests --gtest_filter=${filter} --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES LABELS "${test_LABEL}" TIMEOUT 1500)
endfunction()

set(apart "Threads.*:Huge.*")
fusile_add_tests(opencl "*/opencl*-${apart}")
fusile_add_tests(webgpu "*/webgpu*-${apart}")
set(apart "${apart}:*/opencl*:*/webgpu*")
fusile_add_tests(check "*/check*-${apart}")
fusile_add_tests(cpu_and_cuda "-${apart}:*/check*")
fusile_add_tests(threads "Threads.*" LABEL threads)
fusile_add_tests(huge "Huge.*" LABEL full)

add_subdirectory(numpy)
