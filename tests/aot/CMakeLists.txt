set(gpus)
set(gpu_definitions)
foreach(gpu IN ITEMS cuda opencl webgpu)
    if(TARGET fusile_${gpu} AND (CUDAToolkit_FOUND OR NOT gpu STREQUAL "cuda"))
        string(TOUPPER ${gpu} capitals)
        list(APPEND gpus ${gpu})
        list(APPEND gpu_definitions FUSILE_HAS_${capitals})
    endif()
endforeach()

function(fusile_add_runner name)
    target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Wshadow ${FUSILE_WERROR})
    add_executable(${name}_runner runner.cpp)
    fusile_configure_target(${name}_runner)
    target_link_libraries(${name}_runner PRIVATE ${name})
    target_compile_definitions(${name}_runner PRIVATE
        FUSILE_LIBRARY=${name} FUSILE_LIBRARY_HEADER="${name}.h" ${gpu_definitions})
endfunction()

# Its random programs keep to what the device `promises_of` promises.
function(fusile_add_test_graphs name source promises_of)
    fusile_add_graphs(${name} SOURCES ${source} random_graphs.cpp TARGETS cpu ${gpus} ${ARGN} THREADS 4
                      DEFINITIONS FUSILE_PROMISES_OF="${promises_of}" FUSILE_RANDOM_GRAPHS=16)
    target_link_libraries(${name}_generator PRIVATE test_support)
    fusile_add_runner(${name})
endfunction()

# One architecture of each kind is enough to show that sizes reach the kernels.
list(TRANSFORM gpus REPLACE "^cuda$" "cuda:compute_80" OUTPUT_VARIABLE sized_gpus)
fusile_add_graphs(sized SOURCES sized_graphs.cpp TARGETS cpu:x86-64-v3 ${sized_gpus} web
                  THREADS 4 VENDOR_LIBRARIES)
fusile_add_runner(sized)

fusile_add_test_graphs(portable graphs.cpp check:webgpu web)
list(REMOVE_ITEM gpus webgpu)
list(REMOVE_ITEM gpu_definitions FUSILE_HAS_WEBGPU)
fusile_add_test_graphs(wide wide_graphs.cpp cpu)

add_executable(compiled_tests calls_test.cpp allocations.cpp)
fusile_configure_target(compiled_tests)
target_compile_options(compiled_tests PRIVATE -O0)
target_compile_definitions(compiled_tests PRIVATE ${gpu_definitions})
target_include_directories(compiled_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(compiled_tests PRIVATE portable sized wide GTest::gmock_main ${CMAKE_DL_LIBS})
fusile_add_test(aot.calls COMMAND compiled_tests --gtest_brief=1)

function(fusile_add_aot_tests name file)
    fusile_add_pytests(aot.${name} ${ARGN}
        ARGUMENTS ${CMAKE_CURRENT_SOURCE_DIR}/${file} --build=${PROJECT_BINARY_DIR})
endfunction()

fusile_add_aot_tests(targets test_targets.py)
fusile_add_aot_tests(sizes test_sizes.py)
if(FUSILE_BUILD_TOOLS AND FUSILE_BUILD_PYTHON)
    fusile_add_aot_tests(command test_command.py)
endif()
if(FUSILE_BUILD_EXAMPLES AND FUSILE_BUILD_PYTHON)
    fusile_add_aot_tests(projects test_projects.py ENVIRONMENT "PYTEST_ADDOPTS=-k 'not elsewhere'")
    fusile_add_aot_tests(projects.elsewhere test_projects.py LABEL full  # under Wine, and in node
                         ENVIRONMENT "PYTEST_ADDOPTS=-k elsewhere")
    set_tests_properties(aot.projects PROPERTIES COST 100)  # it is long, so it starts first
    fusile_add_aot_tests(minilm test_minilm.py LABEL full)  # it downloads 90 MB
endif()

# The suite's runs on WebGPU leave their kernels' sources for the browser to compile.
if(TARGET fusile_webgpu)
    fusile_add_aot_tests(shaders test_shaders.py)
    fusile_add_aot_tests(shaders.full test_shaders.py LABEL full ENVIRONMENT FUSILE_TEST_KERNELS=500)
    set_tests_properties(aot.shaders PROPERTIES FIXTURES_REQUIRED _portable_sources)
    set_tests_properties(aot.shaders.full PROPERTIES FIXTURES_REQUIRED full_portable_sources)
endif()
