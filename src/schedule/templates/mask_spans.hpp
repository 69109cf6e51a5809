// Where a mask lets anything through. Attention's loops leave out the blocks before and after
// that, as in a window, a padded batch, packed documents, or a causal mask that was written out.
#pragma once

#include <optional>

#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {

/// Of int32 row numbers.
struct RowRange {
    lang::Expr begin;
    lang::Expr end;
};

/// A table with the span of the keys that each block of queries sees in any head, and the reverse.
class MaskSpans {
public:
    /// Launches the kernel that fills the table, unless the op has nothing to gain from one.
    static std::optional<Storage> plan(const TemplateOp& op, const graph::Attention& attention);
    /// In a kernel whose last input is that table, if there is one.
    static std::optional<MaskSpans> find(const TemplateOp& op, const Bindings& bound);

    /// `first` is a multiple of `count`. An empty span ends at 0.
    RowRange keys_seen_by(lang::Expr batch, lang::Expr first, int count) const;
    RowRange queries_that_see(lang::Expr batch, lang::Expr first, int count) const;

private:
    /// The entries of one side's blocks.
    struct Side {
        lang::Expr first_entry;
        lang::Expr last_block;
        lang::Expr others;  // the length of the other side
    };

    MaskSpans(const TemplateOp& op, Arguments& arguments, const lang::Array& table);

    lang::Expr entry_of(const Side& side, lang::Expr batch, lang::Expr row) const;
    RowRange span_of(const Side& side, lang::Expr batch, lang::Expr first, int count) const;
    void widen(const Side& side, lang::Expr batch, lang::Expr row, RowRange span) const;

    lang::Array table_;
    lang::Expr batch_stride_;
    Side queries_;
    Side keys_;
};

}  // namespace fusile::schedule
