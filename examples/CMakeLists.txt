find_package(CLI11 2 REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

fusile_add_program(quickstart quickstart.cpp)

fusile_add_program(kmeans kmeans/main.cpp kmeans/kmeans.cpp kmeans/idx.cpp kmeans/picture.cpp)
target_link_libraries(kmeans PRIVATE CLI11::CLI11 PNG::PNG ZLIB::ZLIB)

find_package(CUDAToolkit 12 QUIET)  # the first whose compiler has C++20
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
    enable_language(CUDA)
    add_executable(inside_cuda inside_cuda.cu)
    target_link_libraries(inside_cuda PRIVATE fusile::fusile)
    # CMake before 3.25.2 does not know the flag.
    target_compile_options(inside_cuda PRIVATE -std=c++20)
    set_target_properties(inside_cuda PROPERTIES
        CUDA_ARCHITECTURES 75-virtual RUNTIME_OUTPUT_DIRECTORY ${FUSILE_PROGRAM_DIR})
endif()
