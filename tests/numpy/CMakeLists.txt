# Tests of whole programs, with NumPy as the reference. conftest.py says how to run them by hand.
set(FUSILE_TEST_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python with the packages of requirements-dev.txt; `./dev test` makes the default one")

fusile_add_program(npy_driver npy_driver.cpp)

set(subjects files printing)
if(FUSILE_BUILD_TOOLS)
    list(APPEND subjects command)
endif()
if(FUSILE_BUILD_EXAMPLES)
    list(APPEND subjects examples)
endif()

foreach(subject IN LISTS subjects)
    add_test(NAME numpy.${subject}
             COMMAND ${FUSILE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider
                     ${CMAKE_CURRENT_SOURCE_DIR}/test_${subject}.py --programs=${FUSILE_PROGRAM_DIR})
endforeach()
