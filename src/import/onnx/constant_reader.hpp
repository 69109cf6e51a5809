#pragma once

#include "import/onnx/message.hpp"
#include "import/onnx/model.hpp"

namespace fusile::onnx {

/// Reads TensorProtos, whose elements may be in other files beside the model.
class ConstantReader {
public:
    ConstantReader(std::filesystem::path model, std::vector<Tensor>& weights)
        : model_(std::move(model)), weights_(weights) {}

    /// One of a type that Fusile cannot hold gets no value.
    Constant read(Message tensor);

private:
    std::string read_external(const Metadata& place, std::size_t size);

    std::filesystem::path model_;
    std::vector<Tensor>& weights_;
    std::map<std::filesystem::path, std::size_t> bytes_read_;
};

/// Adds a StringStringEntryProto.
void read_entry(Message entry, Metadata& entries);

}  // namespace fusile::onnx
