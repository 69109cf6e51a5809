# Needs no CUDA toolkit to build: the driver and the libraries are loaded when first used.
fusile_add_module(cuda
    backend.cpp compiler.cpp cudnn_attention.cpp cudnn_graph.cpp driver.cpp driver_api.cpp graphs.cpp
    libraries.cpp nccl.cpp nvrtc.cpp queue.cpp)
target_link_libraries(fusile_cuda PRIVATE ${CMAKE_DL_LIBS})
