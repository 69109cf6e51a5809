// What the environment says of the job that this process is part of.
#pragma once

namespace fusile::runtime {

/// Whether an MPI launcher started this process. If none did, it is the only rank, and nothing is
/// exchanged. Throws CollectiveError if another kind of launcher started several ranks.
bool is_launched();

/// Throws CollectiveError unless MPI sees as many ranks as were started. Under the launcher of
/// another MPI, each process takes itself for the only one.
void require_launched_size(int size);

}  // namespace fusile::runtime
