// Makes a model's layers from a file's tensors, by their names.
#pragma once

#include "pretrained.hpp"

namespace llm {

class Checkpoint {
public:
    /// The tensors are on the host, and each layer is moved to the default device as it is made.
    Checkpoint(std::filesystem::path path, std::map<std::string, Matrix> tensors,
               const Precision& precision);

    bool has(const std::string& name) const { return tensors_.contains(name); }

    /// These throw FileError for a tensor that is missing, or of the wrong kind. A layer is named
    /// without its ".weight" and ".bias".
    fu::Tensor floats(const std::string& name) const;
    Norm norm(const std::string& name) const;
    /// One layer with the outputs of all those named, which must have the same inputs.
    Linear linear(const std::vector<std::string>& names) const;

private:
    const Matrix& find(const std::string& name) const;
    std::vector<Matrix> prepared(const Matrix& matrix) const;

    std::filesystem::path path_;
    std::map<std::string, Matrix> tensors_;
    Precision precision_;
};

/// What a format calls the layers of a Llama. Those after `blocks` follow it and a block's number.
struct LlamaNames {
    std::string words;
    std::string last_norm;
    std::string head;  ///< empty if it is tied to the words
    std::string blocks;
    std::string attention_norm;
    std::string queries;
    std::string keys;
    std::string values;
    std::string attention_out;
    std::string mlp_norm;
    std::string gate;
    std::string up;
    std::string down;
};

Weights llama_weights(const Checkpoint& checkpoint, const LlamaNames& names, std::int64_t blocks);

}  // namespace llm
