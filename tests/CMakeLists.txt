find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(fusile_tests ${sources})
fusile_configure_target(fusile_tests)
target_include_directories(fusile_tests PRIVATE .)
target_link_libraries(fusile_tests PRIVATE fusile_internals GTest::gtest GTest::gmock
    nlohmann_json::nlohmann_json)
# The tests spend their time in the library, and optimising them would double the build.
target_compile_options(fusile_tests PRIVATE -O0)
get_property(backends GLOBAL PROPERTY FUSILE_MODULES)
add_dependencies(fusile_tests ${backends})

# The reference, though, does its own arithmetic.
file(GLOB reference support/reference*.cpp)
set_source_files_properties(${reference} PROPERTIES COMPILE_OPTIONS -O1)

function(fusile_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "OPTIMISED" "LABEL" "COMMAND;ENVIRONMENT")
    add_test(NAME ${name} COMMAND ${test_COMMAND})
    # GCC 12's runtime misreads some threads' storage, and then its leak check crashes.
    list(APPEND test_ENVIRONMENT
        ASAN_OPTIONS=intercept_tls_get_addr=0
        LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/leaks.supp
        TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/races.supp)
    if(name MATCHES "webgpu$")  # for aot/test_shaders.py
        list(APPEND test_ENVIRONMENT FUSILE_SOURCE_DIR=${PROJECT_BINARY_DIR}/sources)
        set_tests_properties(${name} PROPERTIES FIXTURES_SETUP portable_sources)
    endif()
    # PoCL would take far longer to optimise these kernels than to run them.
    if(NOT test_OPTIMISED)
        list(APPEND test_ENVIRONMENT POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable)
    endif()
    set_tests_properties(${name} PROPERTIES
        LABELS "${test_LABEL}" ENVIRONMENT "${test_ENVIRONMENT}" TIMEOUT 1500)
endfunction()

# Each ctest test is one process for many GoogleTest tests, because opening devices takes time.
function(fusile_add_gtests name filter)
    fusile_add_test(${name} COMMAND fusile_tests --gtest_filter=${filter} --gtest_brief=1 ${ARGN})
endfunction()

set(apart "Threads.*:Huge.*:FullMemory.*")
if(FUSILE_SANITIZE)
    # A sanitizer sees Fusile's host code but not a device's arithmetic, and makes the interpreter
    # crawl. So the other devices run just the suites that put their drivers and schedules to work.
    # What only repeats the same host code many times over waits for the full run.
    set(sweeps "TransformRules.*:CudaSource.*:*InEverySchedule*:*FiveHundredLengths*")
    fusile_add_gtests(cpu_and_cuda "-${apart}:${sweeps}:RandomPrograms.*:*/opencl*:*/webgpu*:*/check*")
    fusile_add_gtests(drivers
        "Evaluation.*:Guest.*:Plans.*:Drivers.*:Language.*:Fusion.*:Jit.*:Exits.*-${sweeps}:*/cpu:*/check_*")
    fusile_add_gtests(random_programs "RandomPrograms.*/cpu:RandomPrograms.*Fused/*-*/check_*"
                      ENVIRONMENT "FUSILE_TEST_SEEDS=0 20")
    fusile_add_gtests(sweeps "${sweeps}-*/opencl*:*/webgpu*:*/check*" LABEL full)
else()
    fusile_add_gtests(opencl "*/opencl*-${apart}")
    fusile_add_gtests(webgpu "*/webgpu*-${apart}")
    fusile_add_gtests(check "*/check*-${apart}")
    fusile_add_gtests(cpu_and_cuda "-${apart}:*/opencl*:*/webgpu*:*/check*")
    fusile_add_test(accuracy OPTIMISED COMMAND accuracy)
    fusile_add_gtests(huge "Huge.*" OPTIMISED LABEL full)
    # It takes all of a GPU's memory. A sanitizer could not bear its limit on the address space.
    fusile_add_gtests(full_memory "FullMemory.*")
    set_tests_properties(full_memory PROPERTIES RUN_SERIAL ON)
endif()
fusile_add_gtests(threads "Threads.*" LABEL threads)

if(TARGET fusile_mpi)
    set(filter Ranks.*/cpu:Ranks.*/cuda*:Ranks.*/check_cuda)
    if(NOT FUSILE_SANITIZE)
        string(APPEND filter :Ranks.*/webgpu_portable)
    endif()
    # Open MPI frees little of what it allocates.
    fusile_add_test(ranks COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launch 3
        env ASAN_OPTIONS=detect_leaks=0 $<TARGET_FILE:fusile_tests> --gtest_brief=1
        --gtest_filter=${filter}
        ENVIRONMENT GALLIVM_PERF=nopt)
endif()

add_subdirectory(fuzz)
add_subdirectory(numpy)
include(bindings.cmake)

if(NOT FUSILE_SANITIZE)
    add_subdirectory(aot)
    add_subdirectory(manual)
endif()
