// A library's graphs on one queue of a GPU. It holds the kernels, the constants and the
// temporaries, so a call on the device's buffers allocates nothing. `Api` is Cuda, OpenCl or
// WebGpu: the driver of that API, with how to find its device and which buffers suit it.

#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>
#include <span>

#include <fusile/runtime/common.hpp>

#include "runtime/common/bounded_vector.hpp"
#include "runtime/common/launch.hpp"
#include "runtime/common/result.hpp"

namespace fusile::compiled {

using runtime::BoundedVector;
using runtime::Memory;
using runtime::Result;

inline constexpr Result no_device = {FUSILE_DEVICE_ERROR, 0, "find a device that suits"};

template <class T>
using Table = std::span<const T>;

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
    bool has_grid_barriers;
    bool waits_for_launches;
    Piece images[16];  // the best first; the unused have no bytes

    std::size_t image_count() const {
        std::size_t count = 0;
        while (count < std::size(images) && images[count].bytes > 0) ++count;
        return count;
    }

    runtime::KernelCode code(const char* embedded, std::size_t image = 0) const {
        return {entry,
                {embedded + images[image].offset, images[image].bytes},
                group_size,
                shared_bytes,
                buffers,
                writes,
                flushes_subnormals,
                has_grid_barriers,
                waits_for_launches};
    }
};

/// The most that one recording gathers, over all its commands.
struct RecordingSize {
    std::size_t commands;
    std::size_t buffers;
    std::size_t arguments;
    std::size_t calls;
};

/// Which of the vendor's libraries the graphs call, and the workspace that those get.
struct VendorLibraries {
    bool multiplies = false;
    bool convolves = false;
    std::int64_t workspace_bytes = 0;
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
    std::size_t status_bytes = 0;          // the most that any graph checks
    Table<RecordingSize> recordings = {};  // these two only on CUDA
    VendorLibraries vendor = {};
};

/// For an API whose calls need no context to be current.
struct WithoutContext {
    struct [[maybe_unused]] Scope {};
    static Scope enter() { return {}; }
};

/// `new` and `delete`, without the C++ library. Null if there is no memory.
template <class T>
T* create_object() {
    void* room = std::malloc(sizeof(T));
    return room != nullptr ? new (room) T : nullptr;
}

template <class T>
void destroy_object(T* object) {
    object->~T();
    std::free(object);
}

template <class Api>
class Session : public Run {
public:
    fusile_status open(const Library<Api>& library, void* queue) {
        library_ = &library;
        int parameters = 0;
        for (std::size_t graph = 0; graph < library.routines.size(); ++graph)
            parameters = std::max(parameters, library.graphs[graph].parameter_count);
        if (!measured_.assign(parameters, {}) || !status_words_.reset(library.status_bytes) ||
            !kernels_.assign(library.kernels.size(), {}) ||
            !buffers_.reset(library.constants.size() + library.temporaries.size()))
            return FUSILE_MEMORY_ERROR;
        if (!expect(api_.open(queue, library))) return status();
        is_open_ = true;
        const auto scope = api_.enter();
        expect(api_.load(library.kernels, library.bytes, kernels_));
        for (const Piece piece : library.constants) {
            if (const Memory memory = allocate(buffers_, piece.bytes); is_well())
                expect(api_.upload(memory, library.bytes + piece.offset));
        }
        for (const std::size_t bytes : library.temporaries) allocate(buffers_, bytes);
        return status();
    }

    /// Waits for the work.
    void close() {
        if (is_open_) {
            const auto scope = api_.enter();
            api_.wait();
            for (const auto& kernel : kernels_) api_.unload(kernel);
            for (void* buffer : buffers_) api_.free(buffer);
        }
        api_.close();
    }

    fusile_status run(int number, void* const* given) {
        const Table<fusile_parameter> parameters = begin_call(number, given, Api::has_addresses);
        if (!is_well()) return status();
        const auto scope = api_.enter();
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            if (parameters[i].bytes > 0 && !api_.accepts(given[i], parameters[i].bytes))
                return FUSILE_VALUE_ERROR;
        }
        may_record_ = true;
        library_->routines[number](*this, given);
        expect(api_.flush());
        return status();
    }

    /// Through buffers that last for this call. It waits for the results.
    fusile_status run_from_host(int number, void* const* given) {
        const Table<fusile_parameter> parameters = begin_call(number, given, true);
        if (!is_well()) return status();
        BoundedVector<void*> staged;
        if (!staged.reset(parameters.size() + 1)) return FUSILE_MEMORY_ERROR;
        const auto scope = api_.enter();
        may_record_ = false;  // a graph would outlast these buffers
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            const std::size_t bytes = parameters[i].bytes;
            const Memory memory = allocate(staged, std::max<std::size_t>(bytes, 1));
            if (is_well() && bytes > 0 && parameters[i].role != FUSILE_RESULT)
                expect(api_.upload(memory, given[i]));
        }
        const Table<void*> buffers(staged.data(), staged.size());
        if (library_->graphs[number].size_count > 0) staged.push_back(given[parameters.size()]);
        if (is_well()) library_->routines[number](*this, staged.data());
        for (std::size_t i = 0; i < parameters.size() && is_well(); ++i) {
            if (parameters[i].bytes > 0 && parameters[i].role != FUSILE_ARGUMENT)
                expect(api_.download(given[i], memory_of(staged[i], parameters[i].bytes)));
        }
        api_.wait();
        for (void* buffer : buffers) api_.free(buffer);
        return status();
    }

    // What a routine calls. After a failure they do nothing, and nor do they for no groups or
    // bytes.
    void* constant(std::size_t number) const { return buffers_[number]; }
    void* temporary(std::size_t number) const {
        return buffers_[library_->constants.size() + number];
    }

    template <std::size_t count>
    void launch(std::size_t kernel, std::int64_t groups, void* const (&buffers)[count],
                Arguments arguments) {
        if (is_well())
            expect(api_.launch(kernels_[kernel], {groups, 0, whole(buffers), arguments}));
    }

    /// Only on CUDA. The buffers are the inputs, and then the outputs. None is empty.
    template <class Call, std::size_t count>
    void call(const Call& call, void* const (&buffers)[count]) {
        if (is_well()) expect(api_.call(call, whole(buffers)));
    }

    void clear(void* buffer, std::size_t bytes) {
        if (is_well()) expect(api_.clear(memory_of(buffer, bytes)));
    }

    void copy(void* to, void* from, std::size_t bytes) {
        if (is_well()) expect(api_.copy(memory_of(to, bytes), memory_of(from, bytes)));
    }

    /// Only on CUDA. The work between the two is replayed as a graph, once it has come again.
    void begin_recording(std::size_t number) {
        if (is_well() && may_record_) expect(api_.begin_recording(number));
    }
    /// Returns false if the work must be done again, with the host reading its conditions.
    bool end_recording() {
        const auto ended = api_.end_recording();
        if (ended) expect(*ended);
        return ended || !is_well();
    }
    /// A long loop is replayed in parts.
    void end_pass(std::int64_t passes) {
        if (is_well() && passes % 2 == 0) expect(api_.end_part());
    }

    // Each returns whether to go into the block that follows. A recording takes every block once.
    bool begin_loop(void* flag) { return record(Kind::loop, flag) || is_true(flag); }
    bool end_loop(void* flag) { return !record(Kind::end_loop, flag) && is_true(flag); }
    bool begin_branch(void* flag) { return record(Kind::branch, flag) || is_true(flag); }
    bool otherwise(bool was_taken) { return record(Kind::otherwise) || !was_taken; }
    void end_branch() { record(Kind::end_branch); }

    bool is_true(void* flag) {
        char value = 0;
        return is_well() && expect(api_.download(&value, {flag, 1})) && value != 0;
    }

    void check_indices(void* words, std::size_t bytes) {
        if (!is_well() || !require(status_words_.reset(bytes), FUSILE_MEMORY_ERROR)) return;
        if (expect(api_.download(status_words_.data(), memory_of(words, bytes))))
            require_zeros(status_words_.data(), bytes);
    }

private:
    using Kind = runtime::CommandKind;

    bool record(Kind bracket, void* flag = nullptr) {
        if (!api_.is_recording()) return false;
        const Memory condition = {flag, 1};
        expect(api_.add_bracket(bracket, {&condition, flag != nullptr ? 1U : 0U}));
        return true;
    }

    bool is_well() const { return status() == FUSILE_OK; }
    bool expect(Result result) { return require(result.status == FUSILE_OK, result.status); }

    static Memory memory_of(void* buffer, std::size_t bytes) {
        return {buffer, static_cast<std::int64_t>(bytes)};
    }

    template <std::size_t count>
    static std::array<Memory, count> whole(void* const (&buffers)[count]) {
        std::array<Memory, count> memory;
        for (std::size_t i = 0; i < count; ++i) memory[i].handle = buffers[i];
        return memory;
    }

    Memory allocate(BoundedVector<void*>& owner, std::size_t bytes) {
        Memory memory = memory_of(nullptr, bytes);
        if (is_well() && expect(api_.allocate(memory.bytes, memory.handle)))
            owner.push_back(memory.handle);
        return memory;
    }

    /// The graph's parameters at the call's sizes, unless the status says what is wrong.
    Table<fusile_parameter> begin_call(int number, void* const* given, bool are_addresses) {
        start_again();
        if (!require(static_cast<std::size_t>(number) < library_->routines.size(),
                     FUSILE_VALUE_ERROR))
            return {};
        const fusile_graph& graph = library_->graphs[number];
        const int count = graph.parameter_count;
        const fusile_parameter* parameters = graph.parameters;
        if (graph.size_count > 0) {
            const fusile_status measuring = graph.measure(sizes_in(given, count), measured_.data());
            if (!require(measuring == FUSILE_OK, measuring)) return {};
            parameters = measured_.data();
        }
        require(are_apart(parameters, count, given, are_addresses), FUSILE_VALUE_ERROR);
        return {parameters, static_cast<std::size_t>(count)};
    }

    Api api_;
    const Library<Api>* library_ = nullptr;
    BoundedVector<typename Api::Loaded> kernels_;
    BoundedVector<void*> buffers_;      // the constants, and then the temporaries
    BoundedVector<char> status_words_;  // room for the host's copy
    BoundedVector<fusile_parameter> measured_;
    bool is_open_ = false;
    bool may_record_ = false;
};

template <class Opaque>
void close_session(Opaque* session) {
    if (session == nullptr) return;
    session->close();
    destroy_object(session);
}

template <class Api, class Opaque>
fusile_status open_session(const Library<Api>& library, void* queue, Opaque** opened) {
    if (opened == nullptr) return FUSILE_VALUE_ERROR;
    auto* session = create_object<Opaque>();
    const fusile_status status =
        session != nullptr ? session->open(library, queue) : FUSILE_MEMORY_ERROR;
    if (status != FUSILE_OK) close_session(session);
    *opened = status == FUSILE_OK ? session : nullptr;
    return status;
}

}  // namespace fusile::compiled
