#include "kernel/ir/encoding.hpp"

#include <cstring>

#include "base/types/error.hpp"
#include "base/types/hash.hpp"

namespace fusile::ir {
namespace {

// Reads back what a ByteWriter wrote.
class ByteReader {
public:
    explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

    template <class... Values>
    void read(Values&... values) {
        (read_one(values), ...);
    }

private:
    template <class T>
    void read_one(T& value) {
        if constexpr (std::is_trivially_copyable_v<T>) {
            expect(rest_.size() >= sizeof(T), "an encoded kernel is cut short");
            std::memcpy(&value, rest_.data(), sizeof(T));
            rest_.remove_prefix(sizeof(T));
        } else {
            std::size_t size = 0;
            read_one(size);
            expect(rest_.size() >= size, "an encoded kernel is cut short");
            value.resize(size);
            for (auto& element : value) read_one(element);
        }
    }

    std::string_view rest_;
};

// One list of the fields serves both directions.
template <class AnyKernel, class Visit>
void visit_fields(AnyKernel& kernel, Visit visit) {
    visit(kernel.name, kernel.group_size, kernel.arguments, kernel.body, kernel.float_mode,
          kernel.sites);
    for (auto& [dtype, space, length, streaming, coherent, partitioned] : kernel.arrays) {
        visit(dtype, space, length, streaming, coherent, partitioned);
    }
    for (auto& [kind, dtype, width, op, detail, site, immediate, operands, body, otherwise] :
         kernel.instructions) {
        visit(kind, dtype, width, op, detail, site, immediate, operands, body, otherwise);
    }
}

}  // namespace

std::string encode(const Kernel& kernel) {
    ByteWriter writer;
    writer.write(kernel.arrays.size(), kernel.instructions.size());
    visit_fields(kernel, [&](const auto&... fields) { writer.write(fields...); });
    return writer.bytes();
}

Kernel decode(std::string_view bytes) {
    ByteReader reader(bytes);
    std::size_t arrays = 0;
    std::size_t instructions = 0;
    reader.read(arrays, instructions);
    expect(arrays <= bytes.size() && instructions <= bytes.size(),
           "an encoded kernel is cut short");
    Kernel kernel;
    kernel.arrays.resize(arrays);
    kernel.instructions.resize(instructions);
    visit_fields(kernel, [&](auto&... fields) { reader.read(fields...); });
    return kernel;
}

}  // namespace fusile::ir
