set(FUSILE_TEST_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python with the packages of requirements-dev.txt; `./dev test` makes the default one")

# fusile_add_test(<name> COMMAND <word>... [ENVIRONMENT <variable=value>...] [LABEL <label>]
#                 [SHARDS <count> [SAMPLED]] [OPTIMISED])
#
# SHARDS deals the command's tests out to <name>.0, <name>.1 and so on, which can run side by side.
# With SAMPLED, all but the first of those wait for `./dev test --full`, as the label `full` does.
function(fusile_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "OPTIMISED;SAMPLED" "LABEL;SHARDS" "COMMAND;ENVIRONMENT")
    # GCC 12's runtime misreads some threads' storage, and then its leak check crashes.
    list(APPEND test_ENVIRONMENT
        ASAN_OPTIONS=intercept_tls_get_addr=0
        LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/leaks.supp
        TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/races.supp)
    # PoCL would take far longer to optimise these kernels than to run them.
    if(NOT test_OPTIMISED)
        list(APPEND test_ENVIRONMENT POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable)
    endif()
    if(NOT test_SHARDS)
        _fusile_add_ctest(${name} "${test_LABEL}" "${test_ENVIRONMENT}" ${test_COMMAND})
        return()
    endif()
    math(EXPR last "${test_SHARDS} - 1")
    foreach(shard RANGE ${last})
        set(dealing GTEST_TOTAL_SHARDS=${test_SHARDS} GTEST_SHARD_INDEX=${shard})
        _fusile_add_ctest(${name}.${shard} "${test_LABEL}" "${test_ENVIRONMENT};${dealing}" ${test_COMMAND})
        if(test_SAMPLED)
            set(test_LABEL full)
        endif()
    endforeach()
endfunction()

function(_fusile_add_ctest name label environment)
    add_test(NAME ${name} COMMAND ${ARGN})
    if(name MATCHES "webgpu")  # for aot/test_shaders.py
        list(APPEND environment FUSILE_SOURCE_DIR=${PROJECT_BINARY_DIR}/sources)
        set_tests_properties(${name} PROPERTIES FIXTURES_SETUP ${label}_portable_sources)
    endif()
    if("pytest" IN_LIST ARGN)  # its status when the keywords name no device that is there
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5)
    endif()
    set_tests_properties(${name} PROPERTIES LABELS "${label}" ENVIRONMENT "${environment}" TIMEOUT 1500)
endfunction()

# Each ctest test is one process for many GoogleTest tests, because opening devices takes time.
function(fusile_add_gtests name filter)
    fusile_add_test(${name} COMMAND fusile_tests --gtest_filter=${filter} --gtest_brief=1 ${ARGN})
endfunction()

# As fusile_add_test, with pytest's arguments after ARGUMENTS.
function(fusile_add_pytests name)
    cmake_parse_arguments(PARSE_ARGV 1 test "SAMPLED" "LABEL;SHARDS" "ARGUMENTS;ENVIRONMENT")
    if(test_SAMPLED)
        set(sampled SAMPLED)
    endif()
    fusile_add_test(${name}
        COMMAND ${FUSILE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider -p shards ${test_ARGUMENTS}
        ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/support
                    GALLIVM_PERF=nopt  # as for PoCL, for lavapipe
                    ${test_ENVIRONMENT}
        LABEL ${test_LABEL} SHARDS ${test_SHARDS} ${sampled})
endfunction()
