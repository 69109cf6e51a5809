# Needs no CUDA toolkit to build: the driver and the libraries are loaded when first used.
fusile_add_module(cuda backend.cpp compiler.cpp cublas.cpp cudnn.cpp driver.cpp driver_api.cpp
                   graphs.cpp kernel.cpp nccl.cpp queue.cpp)
