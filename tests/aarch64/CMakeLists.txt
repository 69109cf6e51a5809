# A death test runs its program again by its name, which therefore has to start the emulator too.
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
set(emulated ${CMAKE_CURRENT_BINARY_DIR}/emulated_tests)
file(GENERATE OUTPUT ${emulated}
     CONTENT "#!/bin/sh\nexec '${emulator}' -0 \"$0\" '$<TARGET_FILE:fusile_tests>' \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

set(left_out
    Huge.*
    FullMemory.*                    # QEMU ignores limits on the address space
    CpuKernels.FindTheirConstants*  # it does not place mappings from the top down, as Linux does
    ThreadLimit.*                   # it has a thread of its own
    ForksBesideOpenBlas.*)          # the products outlast the test's alarm
execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} --version OUTPUT_VARIABLE version)
string(REGEX MATCH "[0-9]+\\.[0-9]+" version "${version}")
if(version VERSION_LESS 10)  # 7.2 aborts when the child of a threaded program starts a thread
    message(NOTICE "Not testing forks under QEMU ${version}; they need QEMU 10")
    list(APPEND left_out Forks.* Exits.* KernelsOnDisk.*)
endif()
list(JOIN left_out : left_out)
fusile_add_test(cpu COMMAND ${emulated} --gtest_brief=1 --gtest_filter=-${left_out} SHARDS 16
                ENVIRONMENT FUSILE_TEST_DEVICES=cpu QEMU_CPU=neoverse-n1 "FUSILE_TEST_SEEDS=0 10")
