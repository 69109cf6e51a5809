#pragma once

#include <string>

#include "graph/ir/program.hpp"

namespace fusile::graph {

/// One line for each op, at any stage of the passes, with bodies indented. It is for people to
/// read, and nothing parses it.
std::string to_string(const Program& program);

}  // namespace fusile::graph
