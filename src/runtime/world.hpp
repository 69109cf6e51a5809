// The ranks of this job, and how they keep in step.
#pragma once

#include <string>

#include "runtime/driver.hpp"
#include "runtime/launcher.hpp"

namespace fusile::runtime {

/// Returns this rank's place in the job, which it joins if need be.
Place own_place();

void set_rendezvous_timeout(double seconds);

/// Waits until every rank has made the same call, and then makes it a part of the device's work. No
/// transfer may be pending.
void communicate(const CollectiveCall& call, Memory sent, Memory received, Driver& driver);

/// Lets the device go on meanwhile, where the route allows. Pending transfers are finished in the
/// order in which they were started, and a disagreement may show only then. `call` must outlive
/// the result, which is null if the transfer is complete.
std::unique_ptr<PendingTransfer> start_communicating(const CollectiveCall& call, Memory sent,
                                                     Memory received, Driver& driver);

}  // namespace fusile::runtime
