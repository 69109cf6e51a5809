find_package(GTest REQUIRED)
include(functions.cmake)

# The reference does its own arithmetic. All else spends its time in the library, and optimising
# it would double the build.
file(GLOB reference CONFIGURE_DEPENDS support/reference*.cpp)
add_library(test_reference STATIC ${reference})
fusile_configure_target(test_reference)
target_compile_options(test_reference PRIVATE -O1)
target_include_directories(test_reference PUBLIC .)
target_link_libraries(test_reference PUBLIC fusile_internals GTest::gtest)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support EXCLUDE REGEX "/(reference[^/]*|main)\\.cpp$")
add_library(test_support STATIC ${support})
fusile_configure_target(test_support)
target_compile_options(test_support PRIVATE -O0)
set_source_files_properties(support/saved_graphs.cpp
    PROPERTIES COMPILE_DEFINITIONS FUSILE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(test_support PUBLIC test_reference GTest::gmock nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(fusile_tests ${sources} support/main.cpp)
fusile_configure_target(fusile_tests)
target_compile_options(fusile_tests PRIVATE -O0)
target_link_libraries(fusile_tests PRIVATE test_support)
get_property(backends GLOBAL PROPERTY FUSILE_MODULES)
add_dependencies(fusile_tests ${backends})

# A few of the random programs run every time, and all of them in the full run.
function(fusile_add_random_programs name filter sample)
    fusile_add_gtests(${name}.random_programs ${filter} LABEL full)
    fusile_add_gtests(${name}.random_programs.sample ${filter} ENVIRONMENT "FUSILE_TEST_SEEDS=0 ${sample}")
endfunction()

set(apart "Threads.*:Huge.*:FullMemory.*")
if(CMAKE_CROSSCOMPILING)
    add_subdirectory(aarch64)
    return()
endif()
if(FUSILE_SANITIZE)
    # A sanitizer sees Fusile's host code but not a device's arithmetic, and makes the interpreter
    # crawl. So the other devices run just the suites that put their drivers and schedules to work.
    # What only repeats the same host code many times over waits for the full run.
    set(sweeps "TransformRules.*:CudaSource.*:*InEverySchedule*:*FiveHundredLengths*")
    set(of_drivers "Evaluation.*:Guest.*:Plans.*:Drivers.*:Language.*:Fusion.*:Jit.*:Exits.*")
    # GCC 12's sanitizers do not hold their allocator's locks across a fork, so beside busy threads
    # the child can hang in malloc. That test runs in the release build alone.
    string(APPEND apart ":ForksBesideOpenBlas.*")
    fusile_add_gtests(cpu_and_cuda "-${apart}:${sweeps}:RandomPrograms.*:*/opencl*:*/webgpu*:*/check*"
                      SHARDS 3 SAMPLED)
    fusile_add_gtests(drivers "${of_drivers}-${sweeps}:*/cpu:*/check_*:*/webgpu_portable")
    fusile_add_gtests(drivers.portable "${of_drivers}-${sweeps}:*/cpu:*/cuda*:*/opencl*:*/webgpu:*/webgpu_0:*/check*"
                      LABEL full)
    fusile_add_gtests(sweeps "${sweeps}-*/opencl*:*/webgpu*:*/check*" LABEL full)
    fusile_add_gtests(random_programs "RandomPrograms.*/cpu:RandomPrograms.*Fused/*-*/check_*:*/opencl*:*/webgpu*"
                      ENVIRONMENT "FUSILE_TEST_SEEDS=0 20")
    fusile_add_random_programs(opencl_and_webgpu "RandomPrograms.*Fused/opencl*:RandomPrograms.*Fused/webgpu*" 4)
else()
    # These compile a kernel for each dtype, shape or schedule, which PoCL and lavapipe do slowly.
    # `check:opencl` and `check:webgpu` run them all, as they are lowered for those devices.
    set(sweeps Attention*.* Collectives.* Contractions.* Elementwise.* Indexing.* Kernels.* Lambdas.*
               Large.* LoopSchedules.* Math.* MatrixGradients.* RandomResidencies.* RandomSchedules.*
               Recognition.* Reductions.* Schedules.* Stencils.* SymbolicOps.* Views.*
               *FiveHundredLengths*)
    foreach(device IN ITEMS opencl webgpu)
        list(TRANSFORM sweeps APPEND "/${device}*" OUTPUT_VARIABLE filter)
        list(JOIN filter : filter)
        fusile_add_gtests(${device} "*/${device}*-${apart}:${filter}:RandomPrograms.*")
        fusile_add_gtests(${device}.sweeps ${filter} SHARDS 8 SAMPLED)
        fusile_add_random_programs(${device} "RandomPrograms.*/${device}*" 3)
    endforeach()
    # These mostly repeat work on graphs, which is the same in every guise.
    set(in_guises "SymbolicOps.*InsideAndAround/check_*:Recognition.ABlock*/check_*")
    fusile_add_gtests(check "*/check*-${apart}:${in_guises}:RandomPrograms.*" SHARDS 3)
    fusile_add_gtests(check.guises ${in_guises} LABEL full)
    fusile_add_random_programs(check "RandomPrograms.*/check*" 10)
    fusile_add_gtests(cpu_and_cuda "-${apart}:*/opencl*:*/webgpu*:*/check*" SHARDS 3)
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
    add_subdirectory(cuda)
    add_subdirectory(drivers)
    add_subdirectory(manual)
    if(FUSILE_BUILD_PYTHON AND FUSILE_BUILD_EXAMPLES)
        add_subdirectory(lessons)
    endif()
    if(TARGET fusile_onnx AND FUSILE_BUILD_PYTHON AND FUSILE_BUILD_TOOLS)
        add_subdirectory(onnx)
    endif()
endif()
