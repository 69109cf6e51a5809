find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND)
    fusile_omit_backend(opencl "install OpenCL's headers and loader (ocl-icd-opencl-dev)")
    return()
endif()

fusile_add_backend(opencl api.cpp backend.cpp driver.cpp)
target_link_libraries(fusile_opencl PRIVATE OpenCL::OpenCL)
