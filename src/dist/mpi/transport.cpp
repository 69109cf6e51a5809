#include <mpi.h>

#include <array>
#include <cstring>
#include <string>

#include "base/os/float_mode.hpp"
#include "base/types/error.hpp"
#include "runtime/transport.hpp"

namespace fusile::mpi {
namespace {

void check(int code, const char* what) {
    if (code == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    fail<CollectiveError>("MPI could not {}: {}", what, text.data());
}

// Integers go as unsigned, whose sums wrap.
MPI_Datatype type_of(DType dtype) {
    if (dtype == float32) return MPI_FLOAT;
    if (dtype == float64) return MPI_DOUBLE;
    switch (itemsize(dtype)) {
    case 1: return MPI_UINT8_T;
    case 2: return MPI_UINT16_T;
    case 4: return MPI_UINT32_T;
    default: return MPI_UINT64_T;
    }
}

class MpiTransport final : public runtime::Transport {
public:
    explicit MpiTransport(void (*on_leaving)()) : on_leaving_(on_leaving) {
        start_mpi();
        // Its own communicator keeps its messages apart from the program's.
        check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_), "make a communicator");
        MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN);
        find_place();
        watch_for_shutdown();
    }

    runtime::Place place() const override { return place_; }

    bool allows_other_threads() const override { return thread_support_ >= MPI_THREAD_SERIALIZED; }

    void start_rendezvous(std::span<std::uint64_t> words) override {
        check(MPI_Iallreduce(MPI_IN_PLACE, words.data(), static_cast<int>(words.size()),
                             MPI_UINT64_T, MPI_MAX, ranks_, &rendezvous_),
              "reach the other ranks");
    }

    bool is_rendezvous_done() override {
        int is_done = 0;
        check(MPI_Test(&rendezvous_, &is_done, MPI_STATUS_IGNORE), "reach the other ranks");
        return is_done != 0;
    }

    void run(const runtime::Transfer& transfer, const void* sent, void* received) override {
        const os::StandardFloatMode mode;
        MPI_Datatype type = type_of(transfer.dtype);
        const auto count = static_cast<int>(transfer.count);
        switch (transfer.kind) {
        case Exchange::sum:
            return check(MPI_Allreduce(sent, received, count, type, MPI_SUM, ranks_), "sum");
        case Exchange::gather:
            return check(MPI_Allgather(sent, count, type, received, count, type, ranks_), "gather");
        case Exchange::scatter_sum:
            return check(MPI_Reduce_scatter_block(sent, received, count, type, MPI_SUM, ranks_),
                         "sum and scatter");
        case Exchange::broadcast:
            if (transfer.root == place_.rank) std::memmove(received, sent, transfer.bytes_sent(1));
            return check(MPI_Bcast(received, count, type, transfer.root, ranks_), "broadcast");
        }
    }

    void finish() override {
        if (owns_mpi_ && !is_shut_down()) MPI_Finalize();
    }

private:
    static bool is_shut_down() {
        int answer = 0;
        MPI_Finalized(&answer);
        return answer != 0;
    }

    void start_mpi() {
        if (is_shut_down()) throw CollectiveError("the program has already called MPI_Finalize");
        int is_started = 0;
        MPI_Initialized(&is_started);
        owns_mpi_ = is_started == 0;
        check(owns_mpi_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_support_)
                        : MPI_Query_thread(&thread_support_),
              "start");
    }

    void find_place() {
        MPI_Comm_rank(ranks_, &place_.rank);
        MPI_Comm_size(ranks_, &place_.size);
        MPI_Comm neighbours = MPI_COMM_NULL;
        check(MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, place_.rank, MPI_INFO_NULL,
                                  &neighbours),
              "find this machine's ranks");
        MPI_Comm_rank(neighbours, &place_.local_rank);
        MPI_Comm_free(&neighbours);
    }

    // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
    void watch_for_shutdown() {
        const auto on_delete = [](MPI_Comm, int, void* self, void*) {
            static_cast<MpiTransport*>(self)->on_leaving_();
            return MPI_SUCCESS;
        };
        int key = 0;
        check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr),
              "make a key");
        check(MPI_Comm_set_attr(MPI_COMM_SELF, key, this), "set an attribute");
    }

    void (*on_leaving_)();
    bool owns_mpi_ = false;
    int thread_support_ = MPI_THREAD_SINGLE;
    MPI_Comm ranks_ = MPI_COMM_NULL;
    MPI_Request rendezvous_ = MPI_REQUEST_NULL;
    runtime::Place place_;
};

}  // namespace
}  // namespace fusile::mpi

fusile::runtime::Transport* fusile_create_transport(void (*on_leaving)()) {
    return new fusile::mpi::MpiTransport(on_leaving);
}
