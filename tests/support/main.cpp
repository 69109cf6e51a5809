#include <cstdlib>

#include <gtest/gtest.h>

#include "support/scratch_folder.hpp"

int main(int argc, char** argv) {
    // An empty cache of its own, so that counts of compiles do not depend on earlier runs.
    static const fusile::testing::ScratchFolder cache;
    setenv("FUSILE_CACHE_DIR", cache.path().c_str(), 1);
    unsetenv("FUSILE_CACHE_MAX_BYTES");
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
