cmake_minimum_required(VERSION 3.22)
project(fusile VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A tensor compiler for C++20")

option(FUSILE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FUSILE_BUILD_TOOLS "Build the fusile command" ${PROJECT_IS_TOP_LEVEL})
option(FUSILE_BUILD_EXAMPLES "Build the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(FUSILE_UNITY_BUILD "Compile each layer as one file, for a faster clean build" ON)
option(FUSILE_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
set(FUSILE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(src)
if(FUSILE_BUILD_TOOLS)
    add_subdirectory(tools)
endif()
include(cmake/install.cmake)

if(FUSILE_BUILD_EXAMPLES)
    find_package(CUDAToolkit 12 QUIET)  # the first whose compiler has C++20
    if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
        set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
        enable_language(CUDA)
    endif()
    add_subdirectory(examples)
    add_subdirectory(bench)
endif()
if(FUSILE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
