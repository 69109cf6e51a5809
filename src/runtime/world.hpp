// The ranks of this job, and how they keep in step.
#pragma once

#include <string>

#include "runtime/driver.hpp"
#include "runtime/launcher.hpp"

namespace fusile::runtime {

/// Returns this rank's place in the job, which it joins if need be.
Place own_place();

void set_rendezvous_timeout(double seconds);

/// Waits until every rank has made the same call, and then starts it.
void communicate(const CollectiveCall& call, Memory sent, Memory received, Driver& driver);

}  // namespace fusile::runtime
