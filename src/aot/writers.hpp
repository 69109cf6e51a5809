// The text of the generated files.

#pragma once

#include <filesystem>

#include "aot/model.hpp"
#include "base/types/text.hpp"

namespace fusile::aot {

inline constexpr std::string_view generated_notice = "Written by Fusile. Do not edit.";
/// A larger workspace is the caller's to pass.
inline constexpr std::int64_t max_stack_bytes = 64 << 10;

/// On the CPU, the most that any of its architectures needs.
struct Needs {
    std::int64_t workspace_bytes = 0;
    std::int64_t thread_bytes = 0;
};
Needs needs_of(const Model& model, std::size_t graph);

/// A function of `run` and `given`, which are the runtime's object and the caller's buffers, with
/// those that it calls. It is JavaScript for the web, and C++ for the others.
void write_routine(LineWriter& out, const TargetCode& target, const Signature& signature,
                   std::size_t graph);
/// "x86_64_v3" for "x86-64-v3".
std::string symbol_of(std::string target);
std::string routine_name(const TargetCode& target, std::size_t graph);

/// "int64_t batch, const float* x, float* result", or with each buffer as a device's handle.
std::string c_parameters(const Signature& graph, bool are_handles);
std::string c_header(const Model& model);
std::string cpp_header(const Model& model);
/// It embeds the file `blob`.
std::string cpp_source(const Model& model, const std::filesystem::path& blob);
std::string es_module(const Model& model, const std::filesystem::path& runtime_folder);

/// The name of a GPU's class, in the header and in the runtime.
constexpr const char* class_name(Platform platform) {
    return platform == Platform::cuda ? "Cuda" : platform == Platform::opencl ? "OpenCl" : "WebGpu";
}

/// The targets that are a GPU's, but not the web's.
std::vector<const TargetCode*> native_gpus(const Model& model);

/// `text(item)` for each, with commas.
template <class Range, class Text>
std::string listed(const Range& items, const Text& text) {
    std::vector<std::string> texts;
    for (const auto& item : items) texts.push_back(text(item));
    return join(texts, ", ");
}

}  // namespace fusile::aot
