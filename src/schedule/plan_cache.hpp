#pragma once

#include <memory>

#include <fusile/device.hpp>
#include <fusile/options.hpp>

#include "graph/program.hpp"
#include "runtime/executable.hpp"

namespace fusile::schedule {

/// The program, ready to run on the device: from the cache, or else planned and compiled now.
std::shared_ptr<const runtime::Executable> executable_for(const graph::Program& program,
                                                          Device device, const Options& options);

}  // namespace fusile::schedule
