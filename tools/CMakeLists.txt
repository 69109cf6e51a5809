fusile_add_program(fusile_command
    fusile.cpp command/compile.cpp command/inputs.cpp command/models.cpp)
target_link_libraries(fusile_command PRIVATE CLI11::CLI11)
set_target_properties(fusile_command PROPERTIES OUTPUT_NAME fusile)
# `fusile compile` needs the headers, in the source tree or beside it once it is installed.
file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH to_share ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR})
target_compile_definitions(fusile_command PRIVATE
    FUSILE_BUILT_IN="$<TARGET_FILE_DIR:fusile_command>" FUSILE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
    FUSILE_TO_INCLUDE="${to_include}" FUSILE_TO_SHARE="${to_share}")

if(NOT FUSILE_SANITIZE AND NOT SKBUILD)
    fusile_add_program(accuracy
        accuracy/functions.cpp accuracy/main.cpp accuracy/measure.cpp accuracy/samples.cpp)
    target_link_libraries(accuracy PRIVATE CLI11::CLI11)
endif()
fusile_leave_unoptimised(fusile.cpp command/compile.cpp command/inputs.cpp command/models.cpp
                         accuracy/main.cpp)
