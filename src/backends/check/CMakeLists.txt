fusile_add_backend(check backend.cpp checked_array.cpp interpreter.cpp)
