# llvm-config is all that the C API needs; LLVM's CMake package asks for much more.
set(llvm_config_names llvm-config)
foreach(version RANGE 22 16 -1)
    list(PREPEND llvm_config_names llvm-config-${version})
endforeach()
find_program(FUSILE_LLVM_CONFIG NAMES ${llvm_config_names} REQUIRED
             DOC "The llvm-config of LLVM 16 or later")
execute_process(COMMAND ${FUSILE_LLVM_CONFIG} --version --includedir --libfiles --link-shared
                OUTPUT_VARIABLE llvm_facts OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\n" ";" llvm_facts "${llvm_facts}")
list(POP_FRONT llvm_facts llvm_version llvm_include_dir llvm_library)
if(llvm_version VERSION_LESS 16)
    message(FATAL_ERROR "${FUSILE_LLVM_CONFIG} is LLVM ${llvm_version}, and Fusile needs 16 or "
                        "later. Install llvm-16-dev, or set FUSILE_LLVM_CONFIG.")
endif()
pkg_check_modules(sleef REQUIRED IMPORTED_TARGET sleef)

fusile_add_module(cpu
    backend.cpp blas.cpp codegen.cpp compiler.cpp driver.cpp emitter.cpp interleaving.cpp
    linker.cpp memory_ops.cpp scalar_ops.cpp uniformity.cpp)
target_include_directories(fusile_cpu SYSTEM PRIVATE ${llvm_include_dir})
# Only generated code calls SLEEF, which the linker cannot see.
target_link_options(fusile_cpu PRIVATE LINKER:--no-as-needed)
target_link_libraries(fusile_cpu PRIVATE ${llvm_library} PkgConfig::sleef)
