find_package(CLI11 2 REQUIRED)

fusile_add_program(fusile_command fusile.cpp)
target_link_libraries(fusile_command PRIVATE CLI11::CLI11)
set_target_properties(fusile_command PROPERTIES OUTPUT_NAME fusile)

if(NOT FUSILE_SANITIZE)
    fusile_add_program(accuracy
        accuracy/functions.cpp accuracy/main.cpp accuracy/measure.cpp accuracy/samples.cpp)
    target_link_libraries(accuracy PRIVATE CLI11::CLI11)
endif()
fusile_leave_unoptimised(fusile.cpp accuracy/main.cpp)
