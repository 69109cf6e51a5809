# The build tree is laid out as an installation is: the library finds its back ends in fusile/
# beside itself.
set(FUSILE_LIBRARY_DIR ${PROJECT_BINARY_DIR}/lib)
set(FUSILE_PROGRAM_DIR ${PROJECT_BINARY_DIR}/bin)

# A later compiler has warnings that the code has not met yet, and those should stop nobody's build.
set(FUSILE_WERROR)
if(FUSILE_WARNINGS_AS_ERRORS AND "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" MATCHES "^(GNU 12|Clang 16)")
    set(FUSILE_WERROR -Werror)
endif()

# The compiler settings of every target of the project. None reaches a user's target.
function(fusile_configure_target target)
    target_compile_features(${target} PUBLIC cxx_std_20)
    set_target_properties(${target} PROPERTIES
        CXX_EXTENSIONS OFF
        UNITY_BUILD ${FUSILE_UNITY_BUILD}
        BUILD_RPATH_USE_ORIGIN ON
        RUNTIME_OUTPUT_DIRECTORY ${FUSILE_PROGRAM_DIR})
    # The constant folder has to round as the devices do, whatever flags a parent project sets.
    target_compile_options(${target} PRIVATE
        -Wall -Wextra -Wpedantic -Wshadow -fno-fast-math -ffp-contract=off ${FUSILE_WERROR})
    # These warn of each op's reference into its table, and of the variants of a plan.
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
        target_compile_options(${target} PRIVATE -Wno-dangling-reference -Wno-maybe-uninitialized)
    endif()
    if(FUSILE_SANITIZE)
        target_compile_options(${target} PRIVATE
            -fsanitize=${FUSILE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
        target_link_options(${target} PUBLIC -fsanitize=${FUSILE_SANITIZE})
    endif()
endfunction()

# A program that uses the public API: a tool, an example or a benchmark.
function(fusile_add_program target)
    add_executable(${target} ${ARGN})
    fusile_configure_target(${target})
    target_link_libraries(${target} PRIVATE fusile::fusile fmt::fmt)
endfunction()

# For files that read a command line: optimising CLI11 takes longer than a layer of the library.
function(fusile_leave_unoptimised)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

# A fork then waits while one of its static variables is initialised: see base/os/static_guards.cpp.
function(fusile_guard_statics target)
    foreach(step IN ITEMS acquire release abort)
        target_link_options(${target} PRIVATE LINKER:--wrap=__cxa_guard_${step})
    endforeach()
endfunction()

# The module fusile/<path>.so, which is loaded when it is first needed. Those at the top of that
# folder are the back ends.
function(fusile_add_module path)
    cmake_path(GET path FILENAME name)
    cmake_path(GET path PARENT_PATH folder)
    set(target fusile_${name})
    add_library(${target} MODULE ${ARGN})
    fusile_configure_target(${target})
    target_link_libraries(${target} PRIVATE fusile_internals)
    fusile_guard_statics(${target})
    if(NOT FUSILE_SANITIZE)
        target_link_options(${target} PRIVATE LINKER:-z,defs)
    endif()
    set_target_properties(${target} PROPERTIES
        PREFIX ""
        OUTPUT_NAME ${name}
        CXX_VISIBILITY_PRESET hidden
        FUSILE_FOLDER fusile/${folder}
        LIBRARY_OUTPUT_DIRECTORY ${FUSILE_LIBRARY_DIR}/fusile/${folder})
    set_property(GLOBAL APPEND PROPERTY FUSILE_MODULES ${target})
endfunction()
