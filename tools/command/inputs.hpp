// A graph's inputs, as a command line gives them.
#pragma once

#include <span>

#include <fusile/graph.hpp>

namespace fusile::command {

/// Each argument is NAME=FILE, an archive whose members have the inputs' names, or a `.npy` for the
/// first input that has no value yet.
std::vector<Tensor> load_inputs(const Graph& graph, std::span<const std::string> arguments,
                                Device device);

/// Each argument is NAME=VALUE. A size that has none takes its least positive value.
std::map<std::string, std::int64_t> choose_sizes(const Graph& graph,
                                                 std::span<const std::string> arguments);

/// Normal floats, and integers that are 0 or 1, which suit both indices and masks.
std::vector<Tensor> random_inputs(const Graph& graph,
                                  const std::map<std::string, std::int64_t>& sizes, Device device);

/// With no character that a terminal would act on.
std::string printable(std::string_view text);

}  // namespace fusile::command
