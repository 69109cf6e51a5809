# fusile_add_graphs(<name> [MODELS <file>...] [DIMS <name>=<min>:<max>...] [SOURCES <file>...]
#                   [TARGETS <target>...] [THREADS <count>] [VENDOR_LIBRARIES]
#                   [DEFINITIONS <definition>...] [DEPENDS <file or target>...])
#
# Compiles the saved graphs and the FUSILE_GRAPHs of the sources during the build, into the static
# library <name> with the headers <name>.hpp and <name>.h. docs/ahead-of-time.md says the rest.
#
# Whoever includes this sets the global properties FUSILE_INCLUDE_DIR, FUSILE_SHARE_DIR and
# FUSILE_DRIVERS_DIR.

cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

function(_fusile_expand_targets variable)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
        set(family aarch64)
        set(of_cpu cpu:aarch64)
    else()
        set(family x86-64)
        set(of_cpu cpu:x86-64-v2 cpu:x86-64-v3 cpu:x86-64-v4)
    endif()
    set(expanded)
    foreach(target IN LISTS ARGN)
        if(target MATCHES "^cpu:(aarch64|x86-64)" AND NOT CMAKE_MATCH_1 STREQUAL family)
            message(FATAL_ERROR "fusile_add_graphs: the target ${target} needs a toolchain file "
                                "for that processor; this project's is ${CMAKE_SYSTEM_PROCESSOR}")
        elseif(target MATCHES "windows$")
            message(FATAL_ERROR "fusile_add_graphs: in place of the target ${target}, use cpu with a "
                                "toolchain file for Windows")
        elseif(target STREQUAL "cpu")
            list(APPEND expanded ${of_cpu})
        else()
            list(APPEND expanded ${target})
        endif()
    endforeach()
    if(WIN32)
        list(TRANSFORM expanded APPEND -windows REGEX "^cpu:")
    endif()
    list(REMOVE_DUPLICATES expanded)
    set(${variable} ${expanded} PARENT_SCOPE)
endfunction()

# The generator runs on the machine that builds, so a cross build cannot use its own compiler for it.
function(_fusile_add_host_generator program sources definitions)
    find_program(FUSILE_HOST_CXX NAMES c++ g++ clang++ NO_CMAKE_FIND_ROOT_PATH REQUIRED
                 DOC "A compiler for the machine that builds")
    get_property(include_dir GLOBAL PROPERTY FUSILE_INCLUDE_DIR)
    list(TRANSFORM definitions PREPEND -D)
    set(objects)
    foreach(source IN LISTS sources)
        get_filename_component(source "${source}" ABSOLUTE)
        list(LENGTH objects number)
        set(object "${program}.${number}.o")
        add_custom_command(OUTPUT "${object}"
            COMMAND "${FUSILE_HOST_CXX}" -std=c++20 "-I${include_dir}" ${definitions}
                    -MD -MF "${object}.d" -c "${source}" -o "${object}"
            DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM)
        list(APPEND objects "${object}")
    endforeach()
    add_custom_command(OUTPUT "${program}"
        COMMAND "${FUSILE_HOST_CXX}" ${objects} $<TARGET_FILE:fusile::fusile>
                -Xlinker -rpath -Xlinker $<TARGET_FILE_DIR:fusile::fusile> -o "${program}"
        DEPENDS ${objects} VERBATIM)
endfunction()

function(_fusile_link_runtimes name targets)
    if(targets MATCHES "cuda")
        target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
    endif()
    if("opencl" IN_LIST targets)
        find_package(OpenCL REQUIRED)
        target_link_libraries(${name} PUBLIC OpenCL::OpenCL)
    endif()
    if("webgpu" IN_LIST targets)
        find_path(FUSILE_WGPU_INCLUDE_DIR wgpu.h HINTS ${FUSILE_WGPU_ROOT}/include PATH_SUFFIXES webgpu)
        find_library(FUSILE_WGPU_LIBRARY wgpu_native HINTS ${FUSILE_WGPU_ROOT}/lib)
        if(NOT FUSILE_WGPU_INCLUDE_DIR OR NOT FUSILE_WGPU_LIBRARY)
            message(FATAL_ERROR "fusile_add_graphs: the target webgpu needs wgpu-native 27; set "
                                "FUSILE_WGPU_ROOT to its folder")
        endif()
        target_include_directories(${name} SYSTEM PUBLIC ${FUSILE_WGPU_INCLUDE_DIR})
        target_link_libraries(${name} PUBLIC ${FUSILE_WGPU_LIBRARY})
    endif()
    target_link_libraries(${name} PRIVATE m)
endfunction()

function(fusile_add_graphs name)
    cmake_parse_arguments(PARSE_ARGV 1 given VENDOR_LIBRARIES THREADS
                          "MODELS;DIMS;SOURCES;TARGETS;DEFINITIONS;DEPENDS")
    if(NOT DEFINED given_THREADS)
        set(given_THREADS 1)
    endif()
    if(NOT given_TARGETS)
        set(given_TARGETS cpu)
    endif()
    if(given_UNPARSED_ARGUMENTS OR NOT (given_MODELS OR given_SOURCES)
       OR NOT given_THREADS MATCHES "^[1-9][0-9]?[0-9]?$")
        message(FATAL_ERROR "usage: fusile_add_graphs(<name> [MODELS <file>...] [SOURCES <file>...] "
                            "[TARGETS <target>...] [THREADS <1 to 999>] [VENDOR_LIBRARIES] "
                            "[DIMS ...] [DEFINITIONS ...] [DEPENDS ...]), "
                            "with at least one model or source")
    endif()
    get_property(include_dir GLOBAL PROPERTY FUSILE_INCLUDE_DIR)
    get_property(share_dir GLOBAL PROPERTY FUSILE_SHARE_DIR)
    get_property(drivers_dir GLOBAL PROPERTY FUSILE_DRIVERS_DIR)
    _fusile_expand_targets(targets ${given_TARGETS})
    string(MAKE_C_IDENTIFIER ${name} stem)
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.graphs")
    file(MAKE_DIRECTORY "${folder}")

    set(sources ${given_SOURCES} "${share_dir}/fusile/generator_main.cpp")
    if(NOT given_SOURCES)
        set(generator $<TARGET_FILE:fusile::generator>)
    elseif(CMAKE_CROSSCOMPILING)
        set(generator "${folder}/generator")
        _fusile_add_host_generator("${generator}" "${sources}" "${given_DEFINITIONS}")
    else()
        set(generator ${name}_generator)
        add_executable(${generator} EXCLUDE_FROM_ALL ${sources})
        target_link_libraries(${generator} PRIVATE fusile::fusile)
        target_compile_definitions(${generator} PRIVATE ${given_DEFINITIONS})
        target_compile_options(${generator} PRIVATE -O0)  # a graph's C++ runs only to be traced
        set_target_properties(${generator} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${folder}")
    endif()

    set(outputs "${folder}/${stem}.cpp" "${folder}/${stem}.hpp" "${folder}/${stem}.h")
    foreach(target IN LISTS targets)
        if(target MATCHES "^cpu:(.*)")
            list(APPEND outputs "${folder}/${stem}.${CMAKE_MATCH_1}.o")
        elseif(target MATCHES "^web(:|$)")
            list(APPEND outputs "${folder}/${stem}.js" "${folder}/${stem}.bin")
        endif()
    endforeach()
    list(REMOVE_DUPLICATES outputs)
    set(arguments ${targets})
    set(models)
    foreach(model IN LISTS given_MODELS)
        get_filename_component(model "${model}" ABSOLUTE)
        list(APPEND models "${model}")
        list(APPEND arguments "model=${model}")
    endforeach()
    list(TRANSFORM given_DIMS PREPEND dim=)
    list(APPEND arguments ${given_DIMS})
    if(given_VENDOR_LIBRARIES)
        list(APPEND arguments vendor_libraries)
    endif()
    set(runtime "${share_dir}/fusile/runtime")
    file(GLOB scripts "${runtime}/*.js")
    add_custom_command(OUTPUT ${outputs}
        COMMAND "${generator}" ${stem} "${folder}" "${runtime}" ${given_THREADS} ${arguments}
        BYPRODUCTS "${folder}/${stem}.embedded"
        DEPENDS "${generator}" ${scripts} ${models} ${given_DEPENDS}
        DEPFILE "${folder}/${stem}.d"
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        COMMENT "Compiling the graphs of ${name}" VERBATIM)

    add_library(${name} STATIC ${outputs})
    target_include_directories(${name} PUBLIC "${folder}" "${include_dir}")
    # First, so that no header of the project's is taken for one of these.
    target_include_directories(${name} BEFORE PRIVATE "${share_dir}" "${drivers_dir}")
    target_compile_features(${name} PUBLIC cxx_std_17 PRIVATE cxx_std_20)
    target_compile_options(${name} PRIVATE -O2 -fno-exceptions -fno-rtti -fvisibility-inlines-hidden)
    set_target_properties(${name} PROPERTIES
        POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF FUSILE_GRAPHS_DIR "${folder}")
    _fusile_link_runtimes(${name} "${targets}")
endfunction()

cmake_policy(POP)
