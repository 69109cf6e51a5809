# The kernel lessons in Python, beside those in C++.
fusile_add_program(lesson_kernels kernels.cpp)
target_link_libraries(lesson_kernels PRIVATE lessons nlohmann_json::nlohmann_json)
target_compile_options(lesson_kernels PRIVATE -O0)
fusile_add_pytests(lessons ARGUMENTS ${CMAKE_CURRENT_SOURCE_DIR}
                   ENVIRONMENT FUSILE_LESSON_KERNELS=$<TARGET_FILE:lesson_kernels>)
