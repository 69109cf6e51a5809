find_package(CLI11 2 REQUIRED)

fusile_add_program(bench main.cpp measure.cpp serve.cpp workloads.cpp jit_workloads.cpp kernels.cpp
                   by_hand.cpp)
target_link_libraries(bench PRIVATE CLI11::CLI11 lessons)
set_source_files_properties(by_hand.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast")
fusile_leave_unoptimised(main.cpp)

if(CMAKE_CUDA_COMPILER)
    add_library(bench_cuda STATIC by_hand.cu)
    set_target_properties(bench_cuda PROPERTIES CUDA_ARCHITECTURES 75-virtual)
    target_compile_definitions(bench_cuda INTERFACE FUSILE_BENCH_HAS_CUDA)
    target_link_libraries(bench PRIVATE bench_cuda)
endif()
