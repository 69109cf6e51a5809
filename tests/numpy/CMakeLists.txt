# Tests with NumPy as the reference. conftest.py says how to run them by hand.
fusile_add_program(numpy_driver driver.cpp)
target_link_libraries(numpy_driver PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(numpy_driver PRIVATE -O0)

function(fusile_add_numpy_tests name keywords)
    fusile_add_pytests(numpy.${name} ${ARGN}
        ARGUMENTS -k ${keywords} ${CMAKE_CURRENT_SOURCE_DIR} --programs=${FUSILE_PROGRAM_DIR})
endfunction()

set(of_programs "test_command or test_examples or test_gpt2 or test_tutorial or test_misuse or test_training")
set(of_other_devices "on_opencl or on_webgpu or on_check")
set(random test_random_programs)
if(FUSILE_SANITIZE)
    fusile_add_numpy_tests(routines "on_check and not check: and (at_any_length or transposes or scans)")
    fusile_add_numpy_tests(random_programs "${random} and on_cpu" SHARDS 6 SAMPLED)
else()
    # Nearly every test here is a sweep, which PoCL and lavapipe compile slowly.
    fusile_add_numpy_tests(opencl "on_opencl and not ${random}" SHARDS 5 SAMPLED)
    fusile_add_numpy_tests(webgpu "on_webgpu and not ${random}" SHARDS 5 SAMPLED)
    fusile_add_numpy_tests(check "on_check and not ${random}" SHARDS 3)
    fusile_add_numpy_tests(random_programs "${random} and not (${of_other_devices})")
    fusile_add_numpy_tests(random_programs.check "${random} and on_check" SHARDS 8 SAMPLED)
    fusile_add_numpy_tests(random_programs.opencl_and_webgpu "${random} and (on_opencl or on_webgpu)"
                           SHARDS 24 SAMPLED)
endif()
fusile_add_numpy_tests(cpu_and_cuda "not (${of_other_devices} or ${of_programs} or ${random})" SHARDS 2)
if(FUSILE_BUILD_EXAMPLES)
    fusile_add_numpy_tests(programs "(${of_programs}) and not (${of_other_devices} or test_slow)")
    fusile_add_numpy_tests(slow test_slow LABEL full)
endif()
