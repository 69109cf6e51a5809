#include "kernel/passes/pages.hpp"

#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"

namespace fusile::lower {
namespace {

// WGSL cannot choose a binding by a value. So an access is repeated for every page, and is enabled
// for the one that holds its index.
class PageChooser final : public lang::Copier {
public:
    using Pages = std::vector<std::uint64_t>;  // the numbers of their arrays

    PageChooser(const ir::Kernel& old, std::span<const Pages> pages, std::int64_t page_bytes)
        : Copier(old), pages_(pages), page_bytes_(page_bytes) {}

private:
    void copy(ir::Id id) override {
        const ir::Instruction& access = old()[id];
        if (!is_access(access.kind) || pages_[access.immediate].size() == 1)
            return Copier::copy(id);
        const Pages& pages = pages_[access.immediate];
        const std::int64_t length = page_bytes_ / bytes_of(old().arrays[pages[0]].dtype);
        lang::Expr index = operand_of(id, ir::index_operand);
        if (!fits((std::ssize(pages) - 1) * length, index.dtype())) index = cast(index, int64);

        std::vector<lang::Expr> found;
        for (std::int64_t start = 0; const std::uint64_t page : pages) {
            lang::Expr is_here = operand_of(id, ir::enabled_operand);
            if (page != pages.front()) is_here = is_here & (index >= start);
            if (page != pages.back()) is_here = is_here & (index < start + length);
            ir::Instruction own = with_new_operands(id);
            own.immediate = page;
            own.operands[ir::index_operand] = (index - start).id();
            own.operands[ir::enabled_operand] = is_here.id();
            const lang::Expr given = lang::emit(std::move(own));
            if (gives_value(access.kind)) take_if(is_here, lang::elements_of(given), found);
            start += length;
        }
        if (gives_value(access.kind)) define(id, packed(found));
    }

    static void take_if(lang::Expr condition, const std::vector<lang::Expr>& given,
                        std::vector<lang::Expr>& found) {
        if (found.empty()) {
            found = given;
            return;
        }
        for (std::size_t i = 0; i < given.size(); ++i)
            found[i] = select(condition, given[i], found[i]);
    }

    static lang::Expr packed(const std::vector<lang::Expr>& elements) {
        if (elements.size() == 1) return elements[0];
        ir::Instruction pack{.kind = ir::Kind::pack,
                             .dtype = elements[0].dtype(),
                             .width = static_cast<std::uint8_t>(elements.size())};
        for (const lang::Expr element : elements) pack.operands.push_back(element.id());
        return lang::emit(std::move(pack));
    }

    std::span<const Pages> pages_;  // by array
    std::int64_t page_bytes_;
};

}  // namespace

ir::Kernel split_into_pages(ir::Kernel kernel, std::span<const int> counts,
                            std::int64_t page_bytes) {
    std::vector<PageChooser::Pages> pages(kernel.arrays.size());
    auto count = counts.begin();
    for (std::uint64_t number = 0; number < pages.size(); ++number) {
        const ir::Array array = kernel.arrays[number];
        pages[number] = {number};
        for (int left = is_buffer(array.space) ? *count++ - 1 : 0; left > 0; --left) {
            pages[number].push_back(kernel.arrays.size());
            kernel.arrays.push_back(array);
        }
    }
    ir::Kernel split = PageChooser(kernel, pages, page_bytes).run();
    split.float_mode = kernel.float_mode;
    split.sites = std::move(kernel.sites);
    return split;
}

}  // namespace fusile::lower
