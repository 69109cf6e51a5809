find_package(CLI11 2 REQUIRED)

fusile_add_program(bench main.cpp measure.cpp serve.cpp workloads.cpp)
target_link_libraries(bench PRIVATE CLI11::CLI11)
