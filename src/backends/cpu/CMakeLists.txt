fusile_add_module(cpu
    backend.cpp blas.cpp codegen.cpp compiler.cpp dot_bytes.cpp driver.cpp emitter.cpp
    interleaving.cpp linker.cpp memory_ops.cpp scalar_ops.cpp uniformity.cpp)
# Only generated code calls SLEEF, which the linker cannot see.
target_link_libraries(fusile_cpu PRIVATE -Wl,--no-as-needed PkgConfig::sleef fusile_llvm)
if(FUSILE_STATIC_LLVM)
    target_sources(fusile_cpu PRIVATE older_glibc.c)
endif()
