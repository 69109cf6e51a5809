#pragma once

#include <memory>

#include "runtime/driver.hpp"

namespace fusile::cpu {

/// Links object files into this process, and runs their groups on the thread pool.
std::unique_ptr<runtime::Driver> make_driver(Target target);

}  // namespace fusile::cpu
