#pragma once

#include "compile/backend.hpp"
#include "kernel/print/printer.hpp"

namespace fusile::compile {

/// The compiler for a driver that takes source text, compiles it on loading, and caches it itself.
class SourceCompiler final : public Compiler {
public:
    explicit SourceCompiler(const source::Dialect& dialect) : dialect_(dialect) {}

    std::string identity() const override { return "source"; }
    std::string source(const ir::Kernel& kernel) const override {
        return source::print(kernel, dialect_);
    }
    std::string compile(const ir::Kernel& kernel) const override { return source(kernel); }

private:
    const source::Dialect& dialect_;
};

}  // namespace fusile::compile
