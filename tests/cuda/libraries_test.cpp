// How the vendor's algorithms are chosen, on a stand-in for cuBLASLt.

#include "runtime/cuda/libraries.hpp"

#include <set>

#include <gtest/gtest.h>

#include "aot/allocations.hpp"
#include "stand_in.hpp"

namespace fusile::cuda {
namespace {

runtime::MatmulCall product_with(std::int64_t rows) {
    return {float32, 1, rows, 384, 64, {.line_stride = 64}, {.line_stride = 384}};
}

TEST(CublasChoices, AreSharedByNearbySizesAndAllocateNothing) {
    Library<Cublas> library;
    ASSERT_TRUE(library.open(nullptr));
    std::set<std::uint64_t> shared;
    for (std::int64_t rows = 1; rows <= 512; ++rows) {
        allocations_of_thread = 0;
        const auto algorithm = library.choose(product_with(rows));
        ASSERT_TRUE(algorithm);
        ASSERT_EQ(allocations_of_thread, 0);
        const auto found_for = static_cast<std::int64_t>(algorithm->words[0]);
        ASSERT_TRUE(found_for >= rows && found_for < rows + 8 + rows / 8) << rows;
        ASSERT_TRUE(found_for == rows || found_for % 7 != 0) << "the library has refused it";
        if (found_for != rows) shared.insert(found_for);
    }
    EXPECT_GE(shared.size(), 20);
    EXPECT_LE(shared.size(), 32);
}

TEST(CublasChoices, AreRememberedForTheLayersOfAModel) {
    Library<Cublas> library;
    ASSERT_TRUE(library.open(nullptr));
    cuda_stand_in().searches = 0;
    for (int layer = 0; layer < 6; ++layer) {
        for (const std::int64_t rows : {100, 300}) ASSERT_TRUE(library.choose(product_with(rows)));
    }
    EXPECT_EQ(cuda_stand_in().searches, 2);
}

}  // namespace
}  // namespace fusile::cuda
