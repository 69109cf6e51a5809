set(FUSILE_WGPU_ROOT ${PROJECT_SOURCE_DIR}/build/wgpu CACHE PATH
    "The folder with wgpu-native's include/ and lib/; `./dev` fills the default one")
find_path(FUSILE_WGPU_INCLUDE_DIR wgpu.h HINTS ${FUSILE_WGPU_ROOT}/include PATH_SUFFIXES webgpu)
find_library(FUSILE_WGPU_LIBRARY wgpu_native HINTS ${FUSILE_WGPU_ROOT}/lib)
if(NOT FUSILE_WGPU_INCLUDE_DIR OR NOT FUSILE_WGPU_LIBRARY)
    message(STATUS "Building without WebGPU: unpack wgpu-native 27 and set FUSILE_WGPU_ROOT to its folder")
    return()
endif()

fusile_add_module(webgpu adapter.cpp backend.cpp driver.cpp gpu.cpp queue.cpp)
target_include_directories(fusile_webgpu SYSTEM PRIVATE ${FUSILE_WGPU_INCLUDE_DIR})
target_link_libraries(fusile_webgpu PRIVATE ${FUSILE_WGPU_LIBRARY})
