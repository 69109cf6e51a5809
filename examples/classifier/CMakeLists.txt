# A project of its own, against an installed Fusile. docs/ahead-of-time.md says how to build it.
cmake_minimum_required(VERSION 3.22)
project(classifier LANGUAGES CXX)

set(WEIGHTS "" CACHE FILEPATH "The checkpoint that `train --model mlp` saves")
set(GPUS "" CACHE STRING "Any of cuda, opencl and webgpu")
if(NOT EXISTS "${WEIGHTS}")
    message(FATAL_ERROR "Set WEIGHTS to the checkpoint that `train --model mlp` saves")
endif()
find_package(fusile REQUIRED)

fusile_add_graphs(model SOURCES graphs.cpp TARGETS cpu web DEFINITIONS "WEIGHTS=\"${WEIGHTS}\"")
add_executable(classify main.cpp)
target_link_libraries(classify PRIVATE model)

# The page and its module, ready to be served.
get_target_property(generated model FUSILE_GRAPHS_DIR)
configure_file(index.html "${generated}/index.html" COPYONLY)

if(GPUS)
    fusile_add_graphs(gpu_model SOURCES graphs.cpp TARGETS ${GPUS} DEFINITIONS "WEIGHTS=\"${WEIGHTS}\"")
endif()
set(class_of_cuda Cuda)
set(class_of_opencl OpenCl)
set(class_of_webgpu WebGpu)
foreach(gpu IN LISTS GPUS)
    add_executable(classify_${gpu} main.cpp)
    target_link_libraries(classify_${gpu} PRIVATE gpu_model)
    target_compile_definitions(classify_${gpu} PRIVATE GPU=${class_of_${gpu}})
endforeach()
