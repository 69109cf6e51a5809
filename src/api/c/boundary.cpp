#include "api/c/boundary.hpp"

#include <array>
#include <cstdio>

namespace fusile::capi {
namespace {

// Of a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 4096> last_message;

fusile_status keep(fusile_status status, const char* message) {
    std::snprintf(last_message.data(), last_message.size(), "%s", message);
    return status;
}

}  // namespace

fusile_status guarded(detail::Callback<void()> body) noexcept {
    try {
        body();
        return FUSILE_OK;
    } catch (const ShapeError& error) {
        return keep(FUSILE_SHAPE_ERROR, error.what());
    } catch (const ValueError& error) {
        return keep(FUSILE_VALUE_ERROR, error.what());
    } catch (const TypeError& error) {
        return keep(FUSILE_TYPE_ERROR, error.what());
    } catch (const IndexError& error) {
        return keep(FUSILE_INDEX_ERROR, error.what());
    } catch (const MemoryError& error) {
        return keep(FUSILE_MEMORY_ERROR, error.what());
    } catch (const FileError& error) {
        return keep(FUSILE_FILE_ERROR, error.what());
    } catch (const DeviceError& error) {
        return keep(FUSILE_DEVICE_ERROR, error.what());
    } catch (const std::bad_alloc&) {
        return keep(FUSILE_MEMORY_ERROR, "the host is out of memory");
    } catch (const std::length_error&) {
        return keep(FUSILE_MEMORY_ERROR, "no host has so much memory");
    } catch (const std::exception& error) {
        return keep(FUSILE_INTERNAL_ERROR, error.what());
    } catch (...) {
        return keep(FUSILE_INTERNAL_ERROR, "a driver threw something that is no std::exception");
    }
}

}  // namespace fusile::capi

const char* fusile_last_error() { return fusile::capi::last_message.data(); }
