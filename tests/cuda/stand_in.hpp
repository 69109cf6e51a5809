// A libcuda.so.1 for machines with no GPU. It has streams, capture, graphs and patching, and in
// place of running work it keeps a digest of it. It allocates only what it is asked to, and serves
// one thread.
#pragma once

#include <cstdint>

struct CudaStandIn {
    /// Of all that has run, in order. A kernel adds its grid and its first parameter, or as many
    /// parameters as the number that its name starts with.
    std::uint64_t digest = 0;
    /// The conditions that will be read, from the lowest bit up.
    std::uint64_t conditions = 0;
    int downloads = 0;
    int plain_launches = 0;
    int graph_launches = 0;
    int captures = 0;
    int patches = 0;
    int patches_before_first_launch = 0;
    int live_graphs = 0;
    int live_streams = 0;
    bool spoils_captures = false;
    bool has_conditional_nodes = true;
    /// As with an endless loop, no event is reached until the host has set its stop word and
    /// waited.
    bool is_busy = false;
    void* host_memory = nullptr;  // the latest
    unsigned usable_multiprocessors = 132;
    unsigned last_cooperative_groups = 0;
    int driver_version = 13000;
    int capability = 90;
    int compute_mode = 0;
    int retained_contexts = 0;
    bool has_loaded_ptx = false;
    // Of the stand-in for cuBLASLt.
    int searches = 0;
    std::uint64_t last_product_elements = 0;
};

CudaStandIn& cuda_stand_in();
