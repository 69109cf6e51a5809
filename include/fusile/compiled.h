/* What the C headers of graphs that were compiled ahead of time share. It needs no library. */

#ifndef FUSILE_COMPILED_H
#define FUSILE_COMPILED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <fusile/status.h>

/** Calls `task(context, i)` for each `i` below `count`, on any threads, and waits for them all. */
typedef void fusile_parallel_for(void* pool, int count, void (*task)(void* context, int i),
                                 void* context);

/** What a call on the CPU may use. A null pointer to it is the same as all zeros. */
typedef struct fusile_resources {
    /** At any address, for one call at a time. Up to 64 KiB, the stack will do instead. */
    void* workspace;
    size_t workspace_bytes;
    /** For up to `threads` tasks. Each after the first takes `thread_bytes` more of the workspace.
     */
    fusile_parallel_for* parallel_for;
    void* pool;
    int threads;
} fusile_resources;

typedef enum fusile_role { FUSILE_ARGUMENT, FUSILE_STATE, FUSILE_RESULT } fusile_role;

typedef struct fusile_parameter {
    const char* name;
    fusile_role role;
    const char* dtype;
    size_t bytes; /**< at the largest sizes */
} fusile_parameter;

/** A size that each call gives. */
typedef struct fusile_size {
    const char* name;
    int64_t min;
    int64_t max;
} fusile_size;

/** For a host that chooses its graph at run time. A list of them ends with a null name. */
typedef struct fusile_graph {
    const char* name;
    int parameter_count;
    const fusile_parameter* parameters;
    size_t workspace_bytes;
    size_t thread_bytes;
    /** On the CPU, or null if that is not among the targets. `buffers` has one for each parameter
     *  and then, if the graph has sizes, the address of an array of them as `int64_t`. */
    fusile_status (*run)(void* const* buffers, const fusile_resources* resources);
    int size_count;
    const fusile_size* sizes;
    /** Copies the parameters, with their bytes at these sizes. Null if the graph has no sizes. */
    fusile_status (*measure)(const int64_t* sizes, fusile_parameter* parameters);
} fusile_graph;

#endif
