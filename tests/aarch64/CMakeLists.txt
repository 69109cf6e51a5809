# A death test runs its program again by its name, which therefore has to start the emulator too.
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
set(emulated ${CMAKE_CURRENT_BINARY_DIR}/emulated_tests)
file(GENERATE OUTPUT ${emulated}
     CONTENT "#!/bin/sh\nexec '${emulator}' -0 \"$0\" '$<TARGET_FILE:fusile_tests>' \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

# QEMU ignores limits on the address space, which FullMemory needs.
fusile_add_test(cpu COMMAND ${emulated} --gtest_brief=1 --gtest_filter=-Huge.*:FullMemory.* SHARDS 16
                ENVIRONMENT FUSILE_TEST_DEVICES=cpu QEMU_CPU=neoverse-n1)
