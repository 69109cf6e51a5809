#include <fusile/tree.hpp>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

namespace fusile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;

struct Block {
    Tensor weight;
    std::optional<Tensor> bias;
    int heads = 1;
    FUSILE_TREE(weight, bias, heads)
};

struct Model {
    std::vector<Block> blocks;
    std::map<std::string, std::pair<Tensor, Tensor>> extras;
    FUSILE_TREE(blocks, extras)
};

Model small_model() {
    return {{{full({2}, 1, bfloat16), {}, 4}, {full({}, 2), full({1}, 3.0), 8}},
            {{"größe", {full({}, 4), zeros({0})}}}};
}

TEST(Trees, NameTheirLeavesByPath) {
    EXPECT_THAT(tree::to_named(small_model()),
                ElementsAre(Key("blocks.0.heads"), Key("blocks.0.weight"), Key("blocks.1.bias"),
                            Key("blocks.1.heads"), Key("blocks.1.weight"), Key("extras.größe.0"),
                            Key("extras.größe.1")));
}

TEST(Trees, MapOverSeveralAtOnce) {
    const Model sums = tree::map([](const Tensor& a, const Tensor& b) { return a + 10 * b; },
                                 small_model(), small_model());
    EXPECT_EQ(sums.blocks[1].bias->item<int>(), 33);
    EXPECT_EQ(sums.blocks[1].heads, 8);
    EXPECT_EQ(tree::leaves(sums).size(), 5);
    EXPECT_ERROR(
        tree::map([](const Tensor& a, const Tensor&) { return a; }, small_model(), Model()),
        ValueError, "length");
    EXPECT_ERROR(tree::with_leaves(small_model(), {}), ValueError, "5 tensors");
}

TEST(Trees, SaveAndLoadWhole) {
    const ScratchFolder folder;
    const auto path = folder.path() / "model.safetensors";
    tree::save(path, small_model());
    Model like =
        tree::map([](const Tensor& x) { return zeros_like(x).to(Device("check")); }, small_model());
    like.blocks[0] = {};
    const Model loaded = tree::load(path, like);
    EXPECT_EQ(loaded.blocks[0].heads, 4);
    EXPECT_EQ(loaded.blocks[0].weight.dtype(), bfloat16);
    EXPECT_EQ(loaded.blocks[1].bias->device(), Device("check"));
    EXPECT_EQ(loaded.blocks[1].bias->item<int>(), 3);

    like.blocks[1].bias = zeros({2});
    EXPECT_ERROR(tree::load(path, like), FileError, "model.safetensors", "blocks.1.bias", "(1,)",
                 "(2,)");
    like.blocks[1].bias.reset();
    EXPECT_ERROR(tree::load(path, like), FileError, "no place", "blocks.1.bias");
    EXPECT_EQ(tree::from_named(load_safetensors(path), like).blocks[1].weight.item<int>(), 2);
    like.blocks.emplace_back();
    EXPECT_ERROR(tree::load(path, like), FileError, "no tensor", "blocks.2.weight");
}

TEST(Trees, RefuseTwoLeavesWithOnePath) {
    using Inner = std::map<std::string, Tensor>;
    const std::map<std::string, Inner> clashing = {{"a", {{"b.c", ones({})}}},
                                                   {"a.b", {{"c", ones({})}}}};
    EXPECT_ERROR(tree::to_named(clashing), ValueError, "a.b.c");
}

}  // namespace
}  // namespace fusile::testing
