set(layers
    base/os base/sizes base/types
    kernel/ir kernel/dsl kernel/math kernel/special kernel/passes kernel/print kernel/frontend
    plan runtime compile
    graph/shapes graph/ir graph/passes graph/format
    loops loops/lower loops/stencil
    schedule schedule/fusion schedule/cost schedule/policy schedule/resident schedule/templates
    schedule/stencil
    api api/c ops ops/nn ops/table transforms transforms/rules io import dist aot)
list(TRANSFORM layers APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})

# Always shared: the back-end modules link against it.
add_library(fusile SHARED ${sources})
# Most of a file's compile time goes to the templates that its whole layer uses.
foreach(layer IN LISTS layers)
    file(GLOB files ${layer}/*.cpp)
    string(MAKE_C_IDENTIFIER ${layer} group)
    set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(fusile PROPERTIES UNITY_BUILD_MODE GROUP)
# The kernel language's overloads would hide which function an op's name means.
set_source_files_properties(ops/lambdas.cpp PROPERTIES UNITY_GROUP lambdas)
# Optimising the JSON library takes as long as a whole layer, and no hot path uses it.
set_source_files_properties(io/chrome_trace.cpp io/safetensors_header.cpp io/shards.cpp
    PROPERTIES COMPILE_OPTIONS -O0)
add_library(fusile::fusile ALIAS fusile)
fusile_configure_target(fusile)
target_include_directories(fusile
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE .)
target_link_libraries(fusile
    PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash PkgConfig::zip
            Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(fusile PRIVATE -fno-semantic-interposition)
if(FUSILE_SANITIZE)
    target_compile_definitions(fusile PRIVATE FUSILE_SANITIZED)
endif()
target_link_options(fusile PRIVATE LINKER:-Bsymbolic-functions)
fusile_guard_statics(fusile)
set_source_files_properties(base/types/version.cpp
    PROPERTIES COMPILE_DEFINITIONS FUSILE_VERSION="${PROJECT_VERSION}")
set_target_properties(fusile PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${FUSILE_LIBRARY_DIR})

# The library with its private headers, for the back ends and the tests.
add_library(fusile_internals INTERFACE)
target_include_directories(fusile_internals INTERFACE .)
target_link_libraries(fusile_internals INTERFACE fusile fmt::fmt)

add_subdirectory(backends/check)
add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(backends/opencl)
add_subdirectory(backends/webgpu)
add_subdirectory(dist/mpi)
add_subdirectory(import/onnx)
