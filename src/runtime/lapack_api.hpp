// The part of LAPACK that Fusile calls, for `double` and for its complex.

#pragma once

#include <complex>
#include <string>
#include <type_traits>

#include "runtime/openblas.hpp"

namespace fusile::runtime {

/// Fortran takes everything by address, and then the length of each option letter.
class LapackRoutine {
public:
    LapackRoutine(const os::Library& library, const std::string& name)
        : address_(library.function((name + '_').c_str()).address) {}

    /// Returns whether the routine succeeded.
    template <class... Arguments>
    bool operator()(Arguments... arguments) const {
        using Function = void(Always<void*, Arguments>..., int* info, std::size_t, std::size_t);
        int info = 0;
        reinterpret_cast<Function*>(address_)(address_of(arguments)..., &info, 1, 1);
        return info == 0;
    }

private:
    template <class T, class>
    using Always = T;

    template <class T>
    static void* address_of(T& argument) {
        if constexpr (std::is_pointer_v<T>) {
            return argument;
        } else {
            return &argument;
        }
    }

    void* address_;
};

template <class T>
struct Lapack {
    static constexpr bool is_real = std::is_same_v<T, double>;

    const os::Library& library = openblas();
    LapackRoutine lu{library, is_real ? "dgetrf" : "zgetrf"};
    LapackRoutine reflect{library, is_real ? "dgeqrf" : "zgeqrf"};
    LapackRoutine form_q{library, is_real ? "dorgqr" : "zungqr"};
    LapackRoutine svd{library, is_real ? "dgesdd" : "zgesdd"};
    LapackRoutine eigh{library, is_real ? "dsyevd" : "zheevd"};
    LapackRoutine real_eig{library, "dgeev"};
    LapackRoutine complex_eig{library, "zgeev"};
};

}  // namespace fusile::runtime
