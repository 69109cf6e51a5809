fusile_add_module(check backend.cpp checked_array.cpp coroutines.cpp interpreter.cpp)
# Unoptimised, the interpreter would take longer to run one test than to build.
if(NOT FUSILE_SANITIZE)
    target_compile_options(fusile_check PRIVATE -O2)
endif()
