# The host's side of CUDA, with or without a GPU. The stand-ins have the real libraries' names, so
# they are the ones that this program finds.
add_library(cuda_stand_in SHARED stand_in.cpp)
fusile_configure_target(cuda_stand_in)
target_include_directories(cuda_stand_in
    PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(cuda_stand_in PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(cublas_stand_in SHARED cublas_stand_in.cpp)
fusile_configure_target(cublas_stand_in)
target_link_libraries(cublas_stand_in PUBLIC cuda_stand_in)
set_target_properties(cublas_stand_in PROPERTIES
    OUTPUT_NAME cublasLt SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(stand_in_tests libraries_test.cpp recording_test.cpp ../aot/allocations.cpp)
fusile_configure_target(stand_in_tests)
target_compile_options(stand_in_tests PRIVATE -O0)
target_link_options(stand_in_tests PRIVATE LINKER:--no-as-needed)
target_link_libraries(stand_in_tests PRIVATE cublas_stand_in GTest::gtest_main ${CMAKE_DL_LIBS})
if(CUDAToolkit_FOUND)  # these need NVRTC
    target_sources(stand_in_tests PRIVATE control_test.cpp padding_test.cpp replay_test.cpp)
    target_link_libraries(stand_in_tests PRIVATE fusile::fusile portable sized)
endif()
fusile_add_test(cuda.stand_in COMMAND stand_in_tests --gtest_brief=1)

if(CUDAToolkit_FOUND AND CUDAToolkit_VERSION_MAJOR EQUAL 13)
    set(old_toolkit ${CMAKE_CURRENT_BINARY_DIR}/cuda-12)
    add_library(nvrtc_stand_in SHARED nvrtc_stand_in.cpp)
    fusile_configure_target(nvrtc_stand_in)
    set_target_properties(nvrtc_stand_in PROPERTIES
        OUTPUT_NAME nvrtc SOVERSION 12 LIBRARY_OUTPUT_DIRECTORY ${old_toolkit}/lib64)

    add_executable(cuda_opening_tests opening_test.cpp)
    fusile_configure_target(cuda_opening_tests)
    target_compile_options(cuda_opening_tests PRIVATE -O0)
    target_compile_definitions(cuda_opening_tests PRIVATE FUSILE_OLD_TOOLKIT="${old_toolkit}")
    target_link_libraries(cuda_opening_tests PRIVATE cuda_stand_in fusile::fusile GTest::gtest_main)
    add_dependencies(cuda_opening_tests nvrtc_stand_in)
    fusile_add_test(cuda.opening COMMAND cuda_opening_tests --gtest_brief=1)
endif()
