# Needs no CUDA toolkit to build: the driver and NVRTC are loaded when they are first used.
fusile_add_backend(cuda backend.cpp compiler.cpp driver.cpp driver_api.cpp)
