# A project of its own, against an installed Fusile. docs/graphs.md says how to build it.
cmake_minimum_required(VERSION 3.22)
project(minilm LANGUAGES CXX)

set(MODEL "" CACHE FILEPATH "The minilm.fusile that minilm.py writes")
set(GPUS "" CACHE STRING "Any of cuda, opencl and webgpu")
if(NOT EXISTS "${MODEL}")
    message(FATAL_ERROR "Set MODEL to the minilm.fusile that minilm.py writes")
endif()
set(CMAKE_CXX_STANDARD 20)
find_package(fusile REQUIRED)

if(NOT CMAKE_CROSSCOMPILING)
    add_executable(embed embed.cpp)
    target_link_libraries(embed PRIVATE fusile::fusile)
endif()

fusile_add_graphs(encoder MODELS "${MODEL}" TARGETS cpu ${GPUS})
add_executable(embed_compiled embed_compiled.cpp)
target_link_libraries(embed_compiled PRIVATE encoder)

set(class_of_cuda Cuda)
set(class_of_opencl OpenCl)
set(class_of_webgpu WebGpu)
foreach(gpu IN LISTS GPUS)
    add_executable(embed_compiled_${gpu} embed_compiled.cpp)
    target_link_libraries(embed_compiled_${gpu} PRIVATE encoder)
    target_compile_definitions(embed_compiled_${gpu} PRIVATE GPU=${class_of_${gpu}})
endforeach()
