#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>

#include "base/os/host.hpp"
#include "base/types/lru_cache.hpp"
#include "compile/disk_cache.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/processes.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

namespace fs = std::filesystem;

// Only children run this, so each starts without the kernel in memory.
int count_children_that_find(
    const fs::path& cache, int children, const std::function<bool(Stats)>& holds,
    const std::function<void()>& prepare = [] {}) {
    return count_succeeding_children(children, [&] {
        const Device cpu("cpu");  // while the child can still read its back end
        prepare();
        setenv("FUSILE_CACHE_DIR", cache.c_str(), 1);
        reset_stats();
        const Tensor x = tensor<std::int16_t>({5}, {1}, cpu);
        return (x * x * x - x).item<int>() == 120 && holds(stats());
    });
}

bool compiled(Stats counts) { return counts.compiles == 1 && counts.disk_hits == 0; }
bool loaded(Stats counts) { return counts.compiles == 0 && counts.disk_hits == 1; }

TEST(KernelsOnDisk, SurviveARaceAndAreRebuiltWhenDamaged) {
    const ScratchFolder cache;
    EXPECT_EQ(count_children_that_find(cache.path(), 16, [](Stats) { return true; }), 16);
    ASSERT_EQ(cache.files().size(), 1);
    const fs::path entry = cache.files().front();
    EXPECT_EQ(count_children_that_find(cache.path(), 1, loaded), 1);

    for (const std::uintmax_t size : {fs::file_size(entry) / 2, std::uintmax_t{0}}) {
        fs::resize_file(entry, size);
        EXPECT_EQ(count_children_that_find(cache.path(), 1, compiled), 1);
    }
    std::fstream(entry).seekp(200).write("damage", 6);
    EXPECT_EQ(count_children_that_find(cache.path(), 1, compiled), 1);
    EXPECT_EQ(count_children_that_find(cache.path(), 1, loaded), 1);
}

TEST(KernelsOnDisk, AreOptional) {
    const ScratchFolder folder;
    std::ofstream(folder.path() / "file") << "not a folder";
    EXPECT_EQ(count_children_that_find(folder.path() / "file" / "cache", 1, compiled), 1);
}

TEST(KernelsOnDisk, CostOnlyTimeIfTheirFolderIsReadOnly) {
    const ScratchFolder cache;
    fs::permissions(cache.path(), fs::perms::owner_write, fs::perm_options::remove);
    const auto give_up_root = [] {
        constexpr uid_t nobody = 65534;
        if (geteuid() == 0 && setuid(nobody) != 0) std::abort();
    };
    EXPECT_EQ(count_children_that_find(cache.path(), 2, compiled, give_up_root), 2);
    EXPECT_THAT(cache.files(), ::testing::IsEmpty());
}

TEST(KernelsOnDisk, CostOnlyTimeIfTheDiskIsFull) {
    const ScratchFolder cache;
    const auto fill_disk = [] {
        std::signal(SIGXFSZ, SIG_IGN);
        limit_file_size(100);
    };
    EXPECT_EQ(count_children_that_find(cache.path(), 2, compiled, fill_disk), 2);
    EXPECT_THAT(cache.files(), ::testing::IsEmpty());
}

TEST(KernelsOnDisk, ArePrivateOrNotTrusted) {
    const ScratchFolder cache;
    EXPECT_EQ(count_children_that_find(cache.path(), 1, compiled, [] { umask(0); }), 1);
    const fs::path folder = cache.files().at(0).parent_path().parent_path();
    EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
    fs::permissions(folder, fs::perms::all);
    EXPECT_EQ(count_children_that_find(cache.path(), 1, compiled), 1);
    fs::permissions(folder, fs::perms::owner_all);
    EXPECT_EQ(count_children_that_find(cache.path(), 1, loaded), 1);
}

TEST(KernelsOnDisk, StayWithinTheirBound) {
    const ScratchFolder folder;
    constexpr std::int64_t bound = 200'000;
    const compile::DiskCache cache(folder.path(), bound);
    const std::string code(1000, 'x');
    for (int i = 0; i < 600; ++i) cache.insert(digest_of(std::to_string(i)), code);
    std::uintmax_t total = 0;
    for (const fs::path& file : folder.files()) total += fs::file_size(file);
    EXPECT_THAT(total, ::testing::AllOf(::testing::Gt(bound / 2), ::testing::Le(bound)));
}

TEST(KernelsOnDisk, ABadBoundIsNamed) {
    setenv("FUSILE_CACHE_MAX_BYTES", "1GB", 1);
    EXPECT_ERROR(compile::DiskCache::from_environment(), ValueError, "FUSILE_CACHE_MAX_BYTES",
                 "1GB");
    unsetenv("FUSILE_CACHE_MAX_BYTES");
}

TEST(CacheInMemory, EvictsWhatWasUsedLongestAgo) {
    LruCache<int> cache(2);
    cache.insert({1, 0}, 1);
    cache.insert({2, 0}, 2);
    EXPECT_EQ(*cache.find({1, 0}), 1);
    cache.insert({3, 0}, 3);
    EXPECT_EQ(cache.find({2, 0}), nullptr);
    EXPECT_EQ(*cache.insert({1, 0}, 9), 1);
}

}  // namespace
}  // namespace fusile::testing
