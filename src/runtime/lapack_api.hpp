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
    explicit LapackRoutine(const std::string& name)
        : address_(openblas_function(name + '_').address) {}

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

    LapackRoutine lu{is_real ? "dgetrf" : "zgetrf"};
    LapackRoutine reflect{is_real ? "dgeqrf" : "zgeqrf"};
    LapackRoutine form_q{is_real ? "dorgqr" : "zungqr"};
    LapackRoutine svd{is_real ? "dgesdd" : "zgesdd"};
    LapackRoutine eigh{is_real ? "dsyevd" : "zheevd"};
    LapackRoutine real_eig{"dgeev"};
    LapackRoutine complex_eig{"zgeev"};
};

}  // namespace fusile::runtime
