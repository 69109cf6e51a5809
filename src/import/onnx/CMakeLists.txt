find_path(FUSILE_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT FUSILE_PROTOZERO_INCLUDE_DIR)
    message(STATUS "Building without ONNX: install protozero (libprotozero-dev)")
    return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
fusile_add_module(import/onnx ${sources})
target_include_directories(fusile_onnx SYSTEM PRIVATE ${FUSILE_PROTOZERO_INCLUDE_DIR})
# The ops only call the library, so optimising them would buy nothing but a longer build.
target_compile_options(fusile_onnx PRIVATE -Og)
set_target_properties(fusile_onnx PROPERTIES UNITY_BUILD_BATCH_SIZE 16)
