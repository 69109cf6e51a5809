fusile_add_module(check backend.cpp checked_array.cpp interpreter.cpp)
