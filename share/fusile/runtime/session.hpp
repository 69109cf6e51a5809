// A library's graphs on one queue of a GPU. It holds the kernels, the constants and the
// temporaries, so a call on the device's buffers allocates nothing. `Api` is Cuda, OpenCl or
// WebGpu, each of whose functions gives false or null if it fails.

#pragma once

#include <cstdlib>
#include <new>

#include <fusile/runtime/common.hpp>

namespace fusile::compiled {

/// Of the library's embedded bytes. Zeros follow it, up to a multiple of 64 bytes.
struct Piece {
    std::size_t offset;
    std::size_t bytes;
};

struct Kernel {
    const char* entry;
    unsigned group_size;
    unsigned shared_bytes;
    unsigned buffers;
    std::uint64_t writes;  // a bit for each buffer
    bool flushes_subnormals;
    Piece images[16];  // the best first; the unused have no bytes
};

template <class T>
struct Table {
    const T* items;
    std::size_t size;
};

template <class Api>
class Session;

template <class Api>
using Routine = void (*)(Session<Api>& run, void* const* given);

template <class Api>
struct Library {
    const char* bytes;
    const fusile_graph* graphs;
    Table<Routine<Api>> routines;
    Table<Kernel> kernels;
    Table<Piece> constants;
    Table<std::size_t> temporaries;
};

/// Zeroed memory, without the C++ library.
template <class T>
class Zeroed {
public:
    Zeroed() = default;
    explicit Zeroed(std::size_t count) { resize(count); }
    ~Zeroed() { std::free(items_); }
    Zeroed(const Zeroed&) = delete;
    Zeroed& operator=(const Zeroed&) = delete;

    /// Only once.
    bool resize(std::size_t count) {
        items_ = static_cast<T*>(std::calloc(count + 1, sizeof(T)));
        return items_ != nullptr;
    }
    T* get() const { return items_; }
    T& operator[](std::size_t i) const { return items_[i]; }

private:
    T* items_ = nullptr;
};

template <class Api>
class Session : public Run {
public:
    fusile_status open(const Library<Api>& library, void* queue) {
        library_ = &library;
        const std::size_t constants = library.constants.size;
        if (!kernels_.resize(library.kernels.size) ||
            !buffers_.resize(constants + library.temporaries.size))
            return FUSILE_MEMORY_ERROR;
        if (!api_.open(queue)) return FUSILE_DEVICE_ERROR;
        is_open_ = true;
        const typename Api::Scope scope(api_);
        if (!api_.load(library.kernels, library.bytes, kernels_.get())) return FUSILE_DEVICE_ERROR;
        for (std::size_t i = 0; i < constants + library.temporaries.size; ++i) {
            buffers_[i] = api_.allocate(i < constants ? library.constants.items[i].bytes
                                                      : library.temporaries.items[i - constants]);
            if (buffers_[i] == nullptr) return FUSILE_MEMORY_ERROR;
        }
        for (std::size_t i = 0; i < constants; ++i) {
            const Piece piece = library.constants.items[i];
            if (!api_.upload(buffers_[i], library.bytes + piece.offset, piece.bytes))
                return FUSILE_DEVICE_ERROR;
        }
        return FUSILE_OK;
    }

    /// Waits for the work.
    void close() {
        if (is_open_) {
            const typename Api::Scope scope(api_);
            api_.wait();
            for (std::size_t i = 0; i < library_->kernels.size; ++i) api_.unload(kernels_[i]);
            release(buffers_.get());
        }
        api_.close();
    }

    fusile_status run(int number, void* const* given) {
        const fusile_graph* graph = graph_for(number, given, Api::has_addresses);
        if (graph == nullptr) return FUSILE_VALUE_ERROR;
        const typename Api::Scope scope(api_);
        for (int i = 0; i < graph->parameter_count; ++i) {
            if (!api_.accepts(given[i], graph->parameters[i].bytes)) return FUSILE_VALUE_ERROR;
        }
        start_again();
        library_->routines.items[number](*this, given);
        expect(api_.flush());
        return status();
    }

    /// Through buffers that last for this call. It waits for the results.
    fusile_status run_from_host(int number, void* const* given) {
        const fusile_graph* graph = graph_for(number, given, true);
        if (graph == nullptr) return FUSILE_VALUE_ERROR;
        const fusile_parameter* parameters = graph->parameters;
        const Zeroed<void*> staged(graph->parameter_count);
        if (staged.get() == nullptr) return FUSILE_MEMORY_ERROR;
        const typename Api::Scope scope(api_);
        start_again();
        for (int i = 0; i < graph->parameter_count && is_well(); ++i) {
            staged[i] = api_.allocate(parameters[i].bytes);
            if (require(staged[i] != nullptr, FUSILE_MEMORY_ERROR) &&
                parameters[i].role != FUSILE_RESULT)
                expect(api_.upload(staged[i], given[i], parameters[i].bytes));
        }
        if (is_well()) library_->routines.items[number](*this, staged.get());
        for (int i = 0; i < graph->parameter_count && is_well(); ++i) {
            if (parameters[i].role != FUSILE_ARGUMENT)
                expect(api_.download(given[i], staged[i], parameters[i].bytes));
        }
        api_.wait();
        release(staged.get());
        return status();
    }

    // What a routine calls. After a failure they do nothing.
    void* constant(std::size_t number) const { return buffers_[number]; }
    void* temporary(std::size_t number) const {
        return buffers_[library_->constants.size + number];
    }

    void launch(std::size_t kernel, std::size_t groups, Buffers buffers, Counters counters) {
        if (is_well())
            expect(api_.launch(kernels_[kernel], library_->kernels.items[kernel], groups, buffers,
                               counters));
    }

    void clear(void* buffer, std::size_t bytes) {
        if (is_well()) expect(api_.clear(buffer, bytes));
    }

    void copy(void* to, void* from, std::size_t bytes) {
        if (is_well()) expect(api_.copy(to, from, bytes));
    }

    bool is_true(void* flag) {
        char value = 0;
        return is_well() && expect(api_.download(&value, flag, 1)) && value != 0;
    }

    void check_indices(void* words, std::size_t bytes) {
        const Zeroed<char> copied(bytes);
        if (is_well() && require(copied.get() != nullptr, FUSILE_MEMORY_ERROR) &&
            expect(api_.download(copied.get(), words, bytes)))
            require_zeros(copied.get(), bytes);
    }

private:
    bool is_well() const { return status() == FUSILE_OK; }
    bool expect(bool has_succeeded) { return require(has_succeeded, FUSILE_DEVICE_ERROR); }

    const fusile_graph* graph_for(int number, void* const* given, bool are_addresses) const {
        if (static_cast<std::size_t>(number) >= library_->routines.size) return nullptr;
        const fusile_graph& graph = library_->graphs[number];
        return are_apart(graph.parameters, graph.parameter_count, given, are_addresses) ? &graph
                                                                                        : nullptr;
    }

    // Up to the first null.
    void release(void* const* buffers) {
        for (; *buffers != nullptr; ++buffers) api_.release(*buffers);
    }

    Api api_;
    const Library<Api>* library_ = nullptr;
    Zeroed<typename Api::Loaded> kernels_;
    Zeroed<void*> buffers_;  // the constants, and then the temporaries
    bool is_open_ = false;
};

template <class Opaque>
void close_session(Opaque* session) {
    if (session == nullptr) return;
    session->close();
    session->~Opaque();
    std::free(session);
}

template <class Api, class Opaque>
fusile_status open_session(const Library<Api>& library, void* queue, Opaque** opened) {
    if (opened == nullptr) return FUSILE_VALUE_ERROR;
    void* room = std::malloc(sizeof(Opaque));
    if (room == nullptr) return FUSILE_MEMORY_ERROR;
    auto* session = new (room) Opaque;
    const fusile_status status = session->open(library, queue);
    if (status != FUSILE_OK) close_session(session);
    *opened = status == FUSILE_OK ? session : nullptr;
    return status;
}

}  // namespace fusile::compiled
