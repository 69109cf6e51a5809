# Defines the target fusile_llvm, if LLVM 16 or later is installed. llvm-config is all that the C API
# needs; LLVM's CMake package asks for much more.
function(_fusile_ask_llvm variable)
    execute_process(COMMAND ${FUSILE_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    separate_arguments(answer UNIX_COMMAND "${answer}")
    set(${variable} ${answer} PARENT_SCOPE)
endfunction()

function(_fusile_find_llvm)
    set(names)
    foreach(version RANGE 16 30)
        list(APPEND names llvm-config-${version})
    endforeach()
    # Debian has llvm-config in one package, and the headers in another.
    foreach(name IN LISTS names ITEMS llvm-config)
        find_program(FUSILE_LLVM_CONFIG ${name} DOC "The llvm-config of LLVM 16 or later")
        if(NOT FUSILE_LLVM_CONFIG)
            continue()
        endif()
        _fusile_ask_llvm(version --version)
        _fusile_ask_llvm(headers --includedir)
        if(version VERSION_GREATER_EQUAL 16 AND EXISTS ${headers}/llvm-c/Core.h)
            break()
        endif()
        message(STATUS "Not using ${FUSILE_LLVM_CONFIG}: LLVM ${version} is too old, or has no headers")
        unset(FUSILE_LLVM_CONFIG CACHE)
    endforeach()
    if(NOT FUSILE_LLVM_CONFIG)
        return()
    endif()

    add_library(fusile_llvm INTERFACE IMPORTED)
    target_include_directories(fusile_llvm INTERFACE ${headers})
    if(FUSILE_STATIC_LLVM)
        _fusile_ask_llvm(libraries --link-static --libfiles --system-libs
                         orcjit passes x86codegen aarch64codegen webassemblycodegen)
        # Its symbols stay hidden, since a GPU's driver may bring another LLVM.
        target_link_options(fusile_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
        target_link_libraries(fusile_llvm INTERFACE -Wl,--as-needed ${libraries})
    else()
        _fusile_ask_llvm(libraries --link-shared --libfiles)
        target_link_libraries(fusile_llvm INTERFACE ${libraries})
    endif()
endfunction()

_fusile_find_llvm()
