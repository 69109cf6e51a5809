#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <protozero/pbf_reader.hpp>

#include "base/types/error.hpp"

namespace fusile::onnx {

/// The fields of a protobuf message, one after another. Protozero trusts that a field has the type
/// that it is read as, so this checks.
class Message {
public:
    explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

    /// Moves to the next field, whether or not this one was read. Returns its number, or 0.
    unsigned next() {
        if (std::exchange(is_unread_, true)) reader_.skip();
        return reader_.next() ? reader_.tag() : 0;
    }

    std::string_view bytes() {
        const protozero::data_view view = reading(Wire::length_delimited).get_view();
        return {view.data(), view.size()};
    }
    Message message() { return Message(bytes()); }
    std::int64_t integer() { return reading(Wire::varint).get_int64(); }

    /// Appends one number, or all that are packed in the field.
    template <class T>
    void append_to(std::vector<T>& numbers) {
        const bool is_packed = reader_.wire_type() == Wire::length_delimited;
        const auto append = [&](const auto& all) {
            numbers.insert(numbers.end(), all.begin(), all.end());
        };
        if constexpr (std::is_same_v<T, float>) {
            is_packed ? append(reading(Wire::length_delimited).get_packed_float())
                      : numbers.push_back(reading(Wire::fixed32).get_float());
        } else if constexpr (std::is_same_v<T, double>) {
            is_packed ? append(reading(Wire::length_delimited).get_packed_double())
                      : numbers.push_back(reading(Wire::fixed64).get_double());
        } else {
            is_packed ? append(reading(Wire::length_delimited).get_packed_int64())
                      : numbers.push_back(integer());
        }
    }

private:
    using Wire = protozero::pbf_wire_type;

    protozero::pbf_reader& reading(Wire wire) {
        if (reader_.wire_type() != wire)
            throw FileError("it is damaged, or is no ONNX model: a field has the wrong type");
        is_unread_ = false;
        return reader_;
    }

    protozero::pbf_reader reader_;
    bool is_unread_ = false;
};

}  // namespace fusile::onnx
