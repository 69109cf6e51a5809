find_package(CLI11 2 REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)

fusile_add_program(quickstart quickstart.cpp)

add_library(example_files STATIC idx.cpp picture.cpp)
fusile_configure_target(example_files)
target_link_libraries(example_files PRIVATE fusile::fusile fmt::fmt PNG::PNG ZLIB::ZLIB)

fusile_add_program(kmeans kmeans/main.cpp kmeans/kmeans.cpp)
target_link_libraries(kmeans PRIVATE example_files CLI11::CLI11)

fusile_add_program(train train/main.cpp train/networks.cpp train/report.cpp train/trainer.cpp)
target_link_libraries(train PRIVATE example_files CLI11::CLI11)

add_library(llm_model STATIC llm/linear.cpp llm/model.cpp)
fusile_configure_target(llm_model)
target_include_directories(llm_model INTERFACE llm)
target_link_libraries(llm_model PUBLIC fusile::fusile)
add_library(llm_files STATIC llm/checkpoint.cpp llm/folder.cpp llm/gguf_file.cpp llm/pretrained.cpp
                             llm/tokenizer.cpp)
fusile_configure_target(llm_files)
target_link_libraries(llm_files PUBLIC llm_model
                      PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::pcre2)
fusile_add_program(llm llm/main.cpp llm/chat.cpp llm/generator.cpp)
target_link_libraries(llm PRIVATE llm_files CLI11::CLI11 nlohmann_json::nlohmann_json)
fusile_add_program(lora lora.cpp)
target_link_libraries(lora PRIVATE llm_files CLI11::CLI11)

fusile_add_program(option_pricing option_pricing.cpp)
# A transformed function's C++ runs once, to be traced.
foreach(program IN ITEMS train option_pricing llm llm_model llm_files lora)
    target_compile_options(${program} PRIVATE -O0)
endforeach()

fusile_add_graphs(kalman SOURCES kalman/graphs.cpp)
add_executable(kalman_filter kalman/main.cpp)
fusile_configure_target(kalman_filter)
target_link_libraries(kalman_filter PRIVATE kalman)

file(GLOB lessons CONFIGURE_DEPENDS kernels/[0-9]*.cpp)
add_library(lessons STATIC ${lessons})
fusile_configure_target(lessons)
target_include_directories(lessons INTERFACE kernels)
target_link_libraries(lessons PUBLIC fusile::fusile)
target_compile_options(lessons PRIVATE -O0)  # a kernel's C++ runs once, to be traced

fusile_add_program(kernels kernels/main.cpp)
target_link_libraries(kernels PRIVATE lessons example_files CLI11::CLI11)
fusile_leave_unoptimised(kmeans/main.cpp kernels/main.cpp)

if(CMAKE_CUDA_COMPILER)
    add_executable(inside_cuda inside_cuda.cu)
    target_link_libraries(inside_cuda PRIVATE fusile::fusile)
    # CMake before 3.25.2 does not know the flag.
    target_compile_options(inside_cuda PRIVATE -std=c++20)
    set_target_properties(inside_cuda PROPERTIES
        CUDA_ARCHITECTURES 75-virtual RUNTIME_OUTPUT_DIRECTORY ${FUSILE_PROGRAM_DIR})
endif()
