#include "backends/cuda/libraries.hpp"

#include "base/types/error.hpp"

namespace fusile::cuda {
namespace {

// cuBLASLt and cuDNN add exit handlers whenever they first use a kernel, so no handler of Fusile's
// can be sure to come before theirs.
[[nodiscard]] os::ExitGuard enter_library() { return {os::Teardown::early, "a CUDA library"}; }

template <class Vendor>
void check_in(const Library<Vendor>& library, Result result) {
    if (result) return;
    fail<DeviceError>("{} could not {}: {}", Vendor::name, result.action,
                      library.error_text(result.code));
}

template <class Vendor>
class VendorCall final : public CudaCall {
public:
    using Call = typename Vendor::Call;

    VendorCall(Queue& queue, LockedLibrary<Vendor>& shared, const Call& call,
               const Algorithm& algorithm)
        : CudaCall(queue, call), shared_(shared), algorithm_(algorithm) {}

    std::int64_t workspace_bytes() const override { return algorithm_.workspace_bytes; }

    void run_on(Stream stream, std::span<const Memory> buffers, Memory workspace) const override {
        const os::ExitGuard guard = enter_library();
        const std::lock_guard lock(shared_.mutex);
        check_in(shared_.library, shared_.library.run(std::get<Call>(call()), algorithm_, buffers,
                                                      workspace, stream));
    }

private:
    LockedLibrary<Vendor>& shared_;
    Algorithm algorithm_;
};

template <class Vendor>
std::unique_ptr<runtime::PreparedCall> prepare_in(LockedLibrary<Vendor>& shared, Queue& queue,
                                                  const typename Vendor::Call& call) {
    if (!Vendor::accepts(call)) return nullptr;
    const os::ExitGuard guard = enter_library();
    const ContextScope cuda(queue.context());
    const std::lock_guard lock(shared.mutex);
    Library<Vendor>& library = shared.library;
    if (!library.load()) return nullptr;
    if (!library.is_open()) {
        const Result opened = library.open(queue.is_adopted() ? nullptr : queue.stream());
        os::close_before_exit_handlers(os::Teardown::by_handler);
        if (!opened) return nullptr;  // Fusile's own kernels can still run
    }
    const std::optional<Algorithm> algorithm = library.choose(call);
    if (!algorithm) return nullptr;
    return std::make_unique<VendorCall<Vendor>>(queue, shared, call, *algorithm);
}

}  // namespace

std::unique_ptr<runtime::PreparedCall> Libraries::prepare(const runtime::LibraryCall& call) {
    if (const auto* matmul = std::get_if<runtime::MatmulCall>(&call))
        return prepare_in(cublas_, queue_, *matmul);
    if (const auto* elimination = std::get_if<runtime::EliminationCall>(&call))
        return prepare_in(cusolver_, queue_, *elimination);
    if (const auto* attention = std::get_if<runtime::AttentionCall>(&call))
        return prepare_in(attention_, queue_, *attention);
    return prepare_in(cudnn_, queue_, std::get<runtime::ConvCall>(call));
}

}  // namespace fusile::cuda
