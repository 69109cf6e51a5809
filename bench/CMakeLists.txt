find_package(CLI11 2 REQUIRED)

fusile_add_program(bench main.cpp measure.cpp serve.cpp workloads.cpp jit_workloads.cpp kernels.cpp
                   by_hand.cpp gpt2.cpp llama.cpp)
target_link_libraries(bench PRIVATE CLI11::CLI11 lessons llm_model)
set_source_files_properties(by_hand.cpp PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast")

fusile_add_program(bench_scaling scaling.cpp)
target_link_libraries(bench_scaling PRIVATE CLI11::CLI11)
fusile_add_program(bench_memory memory.cpp)
target_link_libraries(bench_memory PRIVATE CLI11::CLI11 ${CMAKE_DL_LIBS})
fusile_leave_unoptimised(main.cpp scaling.cpp memory.cpp)

if(CMAKE_CUDA_COMPILER)
    add_library(bench_cuda STATIC by_hand.cu)
    set_target_properties(bench_cuda PROPERTIES CUDA_ARCHITECTURES 75-virtual)
    target_compile_definitions(bench_cuda INTERFACE FUSILE_BENCH_HAS_CUDA)
    target_link_libraries(bench PRIVATE bench_cuda)
endif()

# Only on request, since it compiles the whole suite three times over.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
fusile_add_graphs(compiled_suite SOURCES compiled_graphs.cpp workloads.cpp THREADS ${cores})
fusile_add_graphs(compiled_matmul SOURCES compiled_matmul.cpp)
fusile_add_program(bench_compiled compiled.cpp measure.cpp workloads.cpp)
target_link_libraries(bench_compiled PRIVATE compiled_suite compiled_matmul ${CMAKE_DL_LIBS})
set_target_properties(bench_compiled compiled_suite compiled_matmul PROPERTIES EXCLUDE_FROM_ALL ON)

find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
    fusile_add_program(bench_small_products small_products.cpp)
    target_link_libraries(bench_small_products PRIVATE compiled_matmul kalman Eigen3::Eigen)
    target_include_directories(bench_small_products PRIVATE ../examples)
    target_compile_options(bench_small_products PRIVATE -O3 -march=native -ffp-contract=fast)
    set_target_properties(bench_small_products PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
