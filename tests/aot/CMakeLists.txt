set(gpus)
set(gpu_definitions)
foreach(gpu IN ITEMS cuda opencl webgpu)
    if(TARGET fusile_${gpu} AND (CUDAToolkit_FOUND OR NOT gpu STREQUAL "cuda"))
        string(TOUPPER ${gpu} capitals)
        list(APPEND gpus ${gpu})
        list(APPEND gpu_definitions FUSILE_HAS_${capitals})
    endif()
endforeach()

file(GLOB drawing CONFIGURE_DEPENDS ../support/random_*.cpp ../support/reference*.cpp)
add_library(aot_support STATIC ../support/devices.cpp ../support/program_writer.cpp ${drawing})
fusile_configure_target(aot_support)
target_compile_options(aot_support PRIVATE -O0)
target_include_directories(aot_support PUBLIC ..)
target_link_libraries(aot_support PUBLIC fusile_internals GTest::gtest)

# Its random programs keep to what the device `promises_of` promises.
function(fusile_add_test_graphs name source promises_of)
    fusile_add_graphs(${name} SOURCES ${source} random_graphs.cpp TARGETS cpu ${gpus} ${ARGN} THREADS 4
                      DEFINITIONS FUSILE_PROMISES_OF="${promises_of}" FUSILE_RANDOM_GRAPHS=16)
    target_link_libraries(${name}_generator PRIVATE aot_support)
    target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                           $<$<BOOL:${FUSILE_WARNINGS_AS_ERRORS}>:-Werror>)
    add_executable(${name}_runner runner.cpp)
    fusile_configure_target(${name}_runner)
    target_link_libraries(${name}_runner PRIVATE ${name})
    target_compile_definitions(${name}_runner PRIVATE
        FUSILE_LIBRARY=${name} FUSILE_LIBRARY_HEADER="${name}.h" ${gpu_definitions})
endfunction()

fusile_add_test_graphs(portable graphs.cpp check:webgpu web)
list(REMOVE_ITEM gpus webgpu)
list(REMOVE_ITEM gpu_definitions FUSILE_HAS_WEBGPU)
fusile_add_test_graphs(wide wide_graphs.cpp cpu)

add_executable(compiled_tests calls_test.cpp)
fusile_configure_target(compiled_tests)
target_compile_options(compiled_tests PRIVATE -O0)
target_compile_definitions(compiled_tests PRIVATE ${gpu_definitions})
target_link_libraries(compiled_tests PRIVATE portable wide GTest::gmock_main)
fusile_add_test(aot.calls COMMAND compiled_tests --gtest_brief=1)

function(fusile_add_aot_tests name)
    fusile_add_test(aot.${name}
        COMMAND ${FUSILE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider
                ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py --build=${PROJECT_BINARY_DIR}
        ENVIRONMENT GALLIVM_PERF=nopt PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endfunction()

fusile_add_aot_tests(targets)
if(FUSILE_BUILD_EXAMPLES AND FUSILE_BUILD_PYTHON)
    fusile_add_aot_tests(projects)
endif()

# The suite's runs on WebGPU leave their kernels' sources for the browser to compile.
if(TARGET fusile_webgpu)
    fusile_add_aot_tests(shaders)
    set_tests_properties(aot.shaders PROPERTIES FIXTURES_REQUIRED portable_sources)
endif()
