# Tests with NumPy as the reference. conftest.py says how to run them by hand.
set(FUSILE_TEST_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python with the packages of requirements-dev.txt; `./dev test` makes the default one")

fusile_add_program(numpy_driver driver/main.cpp)
target_link_libraries(numpy_driver PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(numpy_driver PRIVATE -O0)

function(fusile_add_numpy_tests name keywords labels)
    add_test(NAME numpy.${name}
             COMMAND ${FUSILE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider -k ${keywords}
                     ${CMAKE_CURRENT_SOURCE_DIR} --programs=${FUSILE_PROGRAM_DIR})
    set_tests_properties(numpy.${name} PROPERTIES LABELS "${labels}" TIMEOUT 1500)
endfunction()

set(of_programs "test_command or test_examples")
fusile_add_numpy_tests(opencl "on_opencl" devices)
fusile_add_numpy_tests(webgpu "on_webgpu" devices)
fusile_add_numpy_tests(check "on_check" devices)
fusile_add_numpy_tests(cpu_and_cuda "not (on_opencl or on_webgpu or on_check or ${of_programs})" "")
if(FUSILE_BUILD_EXAMPLES)
    fusile_add_numpy_tests(programs ${of_programs} "")
endif()
