find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND)
    message(STATUS "Building without OpenCL: install its headers and loader (ocl-icd-opencl-dev)")
    return()
endif()

fusile_add_module(opencl api.cpp backend.cpp driver.cpp)
target_link_libraries(fusile_opencl PRIVATE OpenCL::OpenCL)
