file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(here ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT main.cpp graphs.cpp pages.cpp pages.c pages.py
                          eigen.cpp eigen_lambda.cpp opencv.cpp
    COMMAND ${FUSILE_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/extract.py ${here} ${pages}
    DEPENDS extract.py ${pages})

add_executable(readme ${here}/main.cpp)
target_link_libraries(readme PRIVATE fusile::fusile)
fusile_add_test(manual.readme COMMAND readme)
set(low "0\\.2[45][0-9]* *")
set(high "0\\.7[45][0-9]* *")
set_tests_properties(manual.readme PROPERTIES
    PASS_REGULAR_EXPRESSION "${low}${low}.*${low}${high}.*${high}${low}.*${high}${high}")

if(CUDAToolkit_FOUND)
    fusile_add_graphs(model SOURCES ${here}/graphs.cpp encoder.cpp
                      TARGETS cpu:x86-64-v3 cuda:sm_90 THREADS 4)
    add_library(manual OBJECT ${here}/pages.cpp ${here}/pages.c)
    target_include_directories(manual PRIVATE .)
    target_link_libraries(manual PRIVATE fusile::fusile model)
endif()
set_source_files_properties(${here}/main.cpp ${here}/pages.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Debian's package of OpenCV's core has no CMake file.
find_package(Eigen3 QUIET NO_MODULE)
find_path(OPENCV_HEADERS opencv2/core.hpp PATH_SUFFIXES opencv4)
find_library(OPENCV_CORE opencv_core)
if(Eigen3_FOUND AND OPENCV_HEADERS AND OPENCV_CORE)
    add_executable(other_libraries other_libraries.cpp)
    set_source_files_properties(other_libraries.cpp PROPERTIES
        COMPILE_OPTIONS -O0 OBJECT_DEPENDS ${here}/eigen.cpp)
    add_dependencies(other_libraries readme)  # or both might extract the pages at once
    set_target_properties(other_libraries PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # as the pages are, it is not linted
    target_include_directories(other_libraries SYSTEM PRIVATE ${here} ${OPENCV_HEADERS})
    target_link_libraries(other_libraries
        PRIVATE fusile::fusile Eigen3::Eigen ${OPENCV_CORE} GTest::gtest_main)
    fusile_add_test(manual.other_libraries COMMAND other_libraries)
else()
    message(STATUS "Without Eigen and OpenCV, their page of the manual is not tested")
endif()

if(FUSILE_BUILD_PYTHON)
    fusile_add_test(manual.python COMMAND ${FUSILE_TEST_PYTHON} -B ${here}/pages.py
                    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
