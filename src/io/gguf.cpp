// The tensors of a GGUF file. All their types and places are checked before any is read.

#include <cstring>
#include <functional>

#include <fusile/gguf.hpp>

#include "api/host_bytes.hpp"
#include "io/formats.hpp"
#include "io/gguf_blocks.hpp"
#include "io/gguf_header.hpp"

namespace fusile {
namespace io {
namespace {

// By number. Those without a name were withdrawn from the format.
constexpr std::array<std::string_view, 42> gguf_type_names = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4", "Q1_0"};

/// A tensor whose bytes are known to lie within the source.
struct StoredTensor {
    const GgufEntry& entry;
    Source& source;
    std::size_t start;
    Device device;
};

template <DType dtype>
void load_floats(const StoredTensor& x, Gguf& file) {
    file.tensors[x.entry.name] =
        fill_on_host(dtype, x.entry.shape, x.device,
                     [&](std::span<std::byte> room) { x.source.read(x.start, room); });
}

/// Matrices of blocks, from which the fields of an `nn::Quantized` are taken.
template <class Block>
class BlockMatrices {
public:
    explicit BlockMatrices(const StoredTensor& x)
        : shape_(x.entry.shape),
          device_(x.device),
          blocks_(element_count(shape_) / Block::weights) {
        if (shape_.size() == 1) shape_.insert(shape_.begin(), 1);
        if (!blocks_.empty()) x.source.read(x.start, std::as_writable_bytes(std::span(blocks_)));
    }

    /// The `count` items of each block, as (..., items of a row, rows).
    template <class Item>
    Tensor transposed(int count, const Item& item_of) const {
        using T = std::invoke_result_t<Item, const Block&, int>;
        const std::int64_t rows = shape_.end()[-2];
        const std::int64_t across = shape_.back() / Block::weights;
        Shape shape = shape_;
        shape.end()[-2] = across * count;
        shape.back() = rows;
        return fill_on_host(stored_dtype<T>(), shape, device_, [&](std::span<std::byte> room) {
            for_each_block(
                rows, across, [&](const Block& block, std::int64_t column, std::int64_t row) {
                    for (int i = 0; i < count; ++i) {
                        const T item = item_of(block, i);
                        std::memcpy(&room[((column * count + i) * rows + row) * sizeof item], &item,
                                    sizeof item);
                    }
                });
        });
    }

private:
    // Neighbouring rows are taken together, since their items share cache lines.
    static constexpr std::int64_t stripe = 64;

    template <class T>
    static DType stored_dtype() {
        if constexpr (std::same_as<T, Float16>) {
            return float16;
        } else {
            return dtype_of<T>;
        }
    }

    // The columns are counted on from one matrix to the next.
    template <class Visit>
    void for_each_block(std::int64_t rows, std::int64_t across, const Visit& visit) const {
        for (std::int64_t first = 0; first < std::ssize(blocks_); first += rows * across) {
            for (std::int64_t top = 0; top < rows; top += stripe) {
                for (std::int64_t column = 0; column < across; ++column) {
                    for (std::int64_t row = top; row < std::min(top + stripe, rows); ++row)
                        visit(blocks_[first + row * across + column], first / rows + column, row);
                }
            }
        }
    }

    Shape shape_;
    Device device_;
    std::vector<Block> blocks_;
};

template <class Block>
void load_blocks(const StoredTensor& x, Gguf& file) {
    using Word = typename Block::Word;
    constexpr int levels_per_word = sizeof(Word) == 1 ? 1 : 8;
    const auto word_of = [](const Block& block, int word) {
        if constexpr (levels_per_word == 1) return static_cast<Word>(block.level(word));
        std::uint32_t nibbles = 0;
        for (int place = 0; place < levels_per_word; ++place)
            nibbles |= (block.level(word * levels_per_word + place) & 15U) << 4 * place;
        return static_cast<Word>(nibbles);
    };
    constexpr int parts = Block::weights / Block::weights_per_scale;
    const BlockMatrices<Block> matrices(x);
    nn::Quantized& weight = file.quantized[x.entry.name];
    weight.levels = matrices.transposed(Block::weights / levels_per_word, word_of);
    weight.scales = matrices.transposed(parts, std::mem_fn(&Block::scale));
    if constexpr (requires { &Block::offset; })
        weight.offsets = matrices.transposed(parts, std::mem_fn(&Block::offset));
}

struct ReadableType {
    std::string_view name;
    int block_weights;
    std::size_t block_bytes;
    void (*load)(const StoredTensor&, Gguf&);
};

template <class Block>
constexpr ReadableType quantized_type(std::string_view name) {
    return {name, Block::weights, sizeof(Block), load_blocks<Block>};
}

constexpr std::array readable_types = {
    ReadableType{"F32", 1, 4, load_floats<float32>},
    ReadableType{"F16", 1, 2, load_floats<float16>},
    ReadableType{"BF16", 1, 2, load_floats<bfloat16>},
    quantized_type<BlockQ8>("Q8_0"),
    quantized_type<BlockQ4>("Q4_0"),
    quantized_type<BlockQ4K>("Q4_K"),
    quantized_type<BlockQ6K>("Q6_K"),
};

const ReadableType& type_of(const GgufEntry& entry) {
    const std::string_view name =
        entry.type < gguf_type_names.size() ? gguf_type_names[entry.type] : "";
    const auto* type = std::ranges::find(readable_types, name, &ReadableType::name);
    if (type != readable_types.end()) return *type;
    fail<FileError>("the type is {}, and Fusile reads F32, F16, BF16, Q8_0, Q4_0, Q4_K and Q6_K",
                    name.empty() ? fmt::format("number {}", entry.type) : std::string(name));
}

// Returns where the tensor ends. No two may share bytes, or a small file could fill the memory.
std::size_t checked_end(const GgufEntry& entry, std::size_t previous_end, std::size_t data_bytes) {
    const ReadableType& type = type_of(entry);
    const std::int64_t row = entry.shape.empty() ? 1 : entry.shape.back();
    if (row % type.block_weights != 0) {
        fail<FileError>("rows of {} do not fall into {}'s blocks of {}", row, type.name,
                        type.block_weights);
    }
    const std::size_t bytes = element_count(entry.shape) / type.block_weights * type.block_bytes;
    if (entry.offset < previous_end) throw FileError("the data overlaps the tensor before it");
    if (entry.offset > data_bytes || bytes > data_bytes - entry.offset) {
        fail<FileError>("it is truncated: {} bytes should start at {}, and the data has {}", bytes,
                        entry.offset, data_bytes);
    }
    return entry.offset + bytes;
}

Gguf read_gguf(Source& source, Device device) {
    GgufHeader header = parse_gguf_header(source);
    const std::size_t data_bytes = source.size() - std::min(header.data_offset, source.size());
    for (std::size_t end = 0; const GgufEntry& entry : header.entries)
        end = decode_entry(entry.name, [&] { return checked_end(entry, end, data_bytes); });

    Gguf file{std::move(header.metadata), {}, {}};
    for (const GgufEntry& entry : header.entries)
        type_of(entry).load({entry, source, header.data_offset + entry.offset, device}, file);
    return file;
}

}  // namespace
}  // namespace io

Gguf load_gguf(const std::filesystem::path& path, Device device) {
    return io::decode_file(path, [&](io::Source& source) { return io::read_gguf(source, device); });
}

GgufMetadata load_gguf_metadata(const std::filesystem::path& path) {
    return io::decode_file(
        path, [](io::Source& source) { return io::parse_gguf_header(source).metadata; });
}

}  // namespace fusile
