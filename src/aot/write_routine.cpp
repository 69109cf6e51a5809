// A lowered plan's instructions as statements, so that nothing is interpreted at run time.

#include <algorithm>

#include "aot/write_sizes.hpp"
#include "aot/writers.hpp"
#include "base/types/error.hpp"
#include "base/types/overloaded.hpp"

namespace fusile::aot {
namespace {

namespace code = runtime::code;

Language language_of(const TargetCode& target) {
    return is_scripted(target.platform) ? Language::javascript : Language::cpp;
}

class VariantWriter {
public:
    /// The sizes go to `out` as they are met, so all are computed before the other statements.
    VariantWriter(LineWriter& out, const TargetCode& target, const Variant& variant,
                  std::size_t symbol_count)
        : out_(out),
          target_(target),
          variant_(variant),
          plan_(variant.plan),
          is_script_(language_of(target) == Language::javascript),
          size_(out, language_of(target), plan_.sizes, symbol_count) {}

    void write(std::size_t recording) {
        declare_moving_slots();
        const bool is_recorded = variant_.recording_size[0] > 0;
        if (is_recorded) body_.line("run.begin_recording({});", recording);
        if (variant_.has_regions) {
            write_block("do", plan_.code, " while (!run.end_recording());");
        } else {
            write(plan_.code);
            if (is_recorded) body_.line("run.end_recording();");
        }
        if (const auto status = plan_.status_slot) {
            body_.line("{}run.check_indices({}, {});", waiting(), slot(*status),
                       size_(plan_.places[*status].bytes));
        }
        out_.append(body_);
    }

private:
    template <class Range, class Text>
    std::string list(const Range& items, const Text& text) const {
        return (is_script_ ? '[' : '{') + listed(items, text) + (is_script_ ? ']' : '}');
    }

    const char* waiting() const { return is_script_ ? "await " : ""; }

    std::string address(int number) const {
        const runtime::LoweredPlan::Place place = plan_.places[number];
        const Home home = variant_.homes[place.buffer];
        const std::int64_t offset = home.offset + *plan_.sizes.constant_in(place.offset);
        const bool is_cpu = target_.platform == Platform::cpu;
        if (home.kind == Home::Kind::port) return fmt::format("given[{}]", home.number);
        if (home.kind == Home::Kind::constant) {
            return is_cpu ? fmt::format("embedded({})", target_.constants[home.number].offset)
                          : fmt::format("run.constant({})", home.number);
        }
        if (is_cpu) return fmt::format("run.temporary({})", offset);
        const std::string buffer = fmt::format("run.temporary({})", home.number);
        return offset == 0 ? buffer : fmt::format("offset_by({}, {})", buffer, offset);
    }

    // Those that trade their memory are kept in an array.
    void declare_moving_slots() {
        for_each_instruction(plan_.code, [&](const code::Instruction& x) {
            const auto* swap = std::get_if<code::Swap>(&x.action);
            if (swap == nullptr) return;
            for (const int number : {swap->first, swap->second}) {
                if (place_of(number) == moving_.size()) moving_.push_back(number);
            }
        });
        if (moving_.empty()) return;
        body_.line("{} = {};", is_script_ ? "const carried" : "void* carried[]",
                   list(moving_, [&](int number) { return address(number); }));
    }

    std::size_t place_of(int number) const {
        return std::ranges::find(moving_, number) - moving_.begin();
    }

    std::string slot(int number) const {
        return place_of(number) < moving_.size() ? fmt::format("carried[{}]", place_of(number))
                                                 : address(number);
    }

    std::string slots(const std::vector<int>& numbers) const {
        return list(numbers, [&](int number) { return slot(number); });
    }

    std::string text_of(const code::Condition& condition) {
        return std::visit(
            Overloaded{[&](code::IsTrue x) {
                           return fmt::format("{}run.is_true({})", waiting(), slot(x.slot));
                       },
                       [&](code::IsBelow x) { return size_(x.counter) + " < " + size_(x.limit); },
                       [&](code::IsOdd x) {
                           return size_(x.counter) + (is_script_ ? " % 2n == 1n" : " % 2 == 1");
                       }},
            condition);
    }

    std::string text_of(const runtime::BasicMatmulCall<code::Register>& x) {
        const auto matrices = [&](const runtime::BasicMatrices<code::Register>& m) {
            return fmt::format("{{{}, {}}}", sizes({m.offset, m.batch_stride, m.line_stride}),
                               m.is_column_major);
        };
        return fmt::format("MatmulCall{{fusile::{}, {}, {}, {}, {}, {}, {}}}", x.dtype,
                           sizes({x.batches, x.rows, x.columns, x.k}), matrices(x.left),
                           matrices(x.right), x.may_use_tf32, x.flushes_subnormals,
                           x.has_wide_result);
    }

    static std::string text_of(const runtime::BasicEliminationCall<code::Register>& /*call*/) {
        internal_error("a compiled graph calls cuSOLVER");
    }

    static std::string text_of(const runtime::BasicAttentionCall<code::Register>& /*call*/) {
        internal_error("a compiled graph calls cuDNN's attention");
    }

    std::string text_of(const runtime::BasicConvCall<code::Register>& x) {
        const auto& shape = x.shape;
        const std::string axes = list(shape.axes, [&](const auto& a) {
            return '{' + sizes({a.input, a.window, a.output, a.stride, a.padding, a.dilation}) +
                   '}';
        });
        return fmt::format(
            "ConvCall{{fusile::{}, {{{}, {{{}}}, {}}}, {}, {}, {}}}", x.dtype,
            sizes({shape.images, shape.groups, shape.inputs_per_group, shape.outputs_per_group}),
            axes, shape.is_transposed, x.may_use_tf32, x.gives_weights, x.may_add_in_any_order);
    }

    std::string sizes(std::initializer_list<code::Register> registers) {
        return listed(registers, [&](code::Register x) { return size_(x); });
    }

    void write(const code::Block& block) {
        for (const code::Instruction& x : block)
            std::visit([&](const auto& action) { write(action); }, x.action);
    }

    void write(const code::Launch& x) {
        const std::string what =
            target_.platform == Platform::cpu
                ? target_.kernels[x.kernel].binary.entry + ", " + sizes({x.groups, x.work})
                : fmt::format("{}, {}", x.kernel, size_(x.groups));
        const auto argument = [&](code::Register number) {
            return is_script_ ? size_(number) : "std::uint64_t(" + size_(number) + ')';
        };
        body_.line("run.launch({}, {}, {});", what, slots(x.slots), list(x.arguments, argument));
    }

    void write(const code::Call& x) {
        body_.line(
            "run.call({}, {});",
            std::visit([this](const auto& call) { return text_of(call); }, plan_.calls[x.call]),
            slots(x.slots));
    }

    static void write(const OneOf<code::Factorise, code::Communicate, code::Await> auto& /*x*/) {
        internal_error("a compiled graph needs the host's libraries");
    }

    void write(const code::Clear& x) {
        body_.line("run.clear({}, {});", slot(x.slot), size_(plan_.places[x.slot].bytes));
    }

    void write(const code::Copy& x) {
        body_.line("run.copy({}, {}, {});", slot(x.to), slot(x.from), size_(x.bytes));
    }

    void write(const code::Swap& x) {
        body_.line("run.trade(carried, {}, {});", place_of(x.first), place_of(x.second));
    }

    void write(const code::Reset& x) {
        body_.line("{} {} = {};", is_script_ ? "let" : "[[maybe_unused]] std::int64_t",
                   size_(x.counter), is_script_ ? "0n" : "0");
    }

    void write(const code::Increment& x) { body_.line("++{};", size_(x.counter)); }

    void write_block(const std::string& head, const code::Block& block,
                     const std::string& tail = "") {
        body_.line("{} {{", head);
        body_.indented([&] { write(block); });
        body_.line("}}{}", tail);
    }

    void write(const code::If& x) {
        if (const auto condition = slot_for_device(x.condition);
            condition && variant_.has_regions) {
            const std::string taken = fmt::format("is_taken{}", branches_++);
            body_.line("const bool {} = run.begin_branch({});", taken, slot(*condition));
            write_block(fmt::format("if ({})", taken), x.then);
            write_block(fmt::format("if (run.otherwise({}))", taken), x.otherwise);
            return body_.line("run.end_branch();");
        }
        body_.line("if ({}) {{", text_of(x.condition));
        body_.indented([&] { write(x.then); });
        if (!x.otherwise.empty()) body_.line("}} else {{");
        body_.indented([&] { write(x.otherwise); });
        body_.line("}}");
    }

    void write(const code::While& x) {
        if (const auto condition = slot_for_device(x.condition);
            condition && variant_.has_regions) {
            return write_block(fmt::format("if (run.begin_loop({})) do", slot(*condition)), x.body,
                               fmt::format(" while (run.end_loop({}));", slot(*condition)));
        }
        body_.line("while ({}) {{", text_of(x.condition));
        body_.indented([&] {
            write(x.body);
            const auto* counted = std::get_if<code::IsBelow>(&x.condition);
            if (counted != nullptr && variant_.is_recorded_in_parts)
                body_.line("run.end_pass({});", size_(counted->counter));
        });
        body_.line("}}");
    }

    LineWriter& out_;
    const TargetCode& target_;
    const Variant& variant_;
    const runtime::LoweredPlan& plan_;
    bool is_script_;
    SizeWriter size_;
    LineWriter body_;
    std::vector<int> moving_;
    int branches_ = 0;
};

}  // namespace

std::string symbol_of(std::string target) {
    std::ranges::replace(target, '-', '_');
    return target;
}

std::string routine_name(const TargetCode& target, std::size_t graph) {
    return fmt::format("{}_{}", symbol_of(target.name), graph);
}

void write_routine(LineWriter& out, const TargetCode& target, const Signature& signature,
                   std::size_t graph) {
    const bool is_script = language_of(target) == Language::javascript;
    const std::string name = routine_name(target, graph);
    const std::string run = target.platform == Platform::cpu
                                ? "CpuRun"
                                : fmt::format("Session<{}>", class_name(target.platform));
    const auto write_function = [&](const std::string& function, const auto& write_body) {
        if (is_script) {
            out.line("\nasync function {}(run, given, sizes) {{", function);
        } else {
            out.line("\nvoid {}([[maybe_unused]] {}& run, [[maybe_unused]] void* const* given) {{",
                     function, run);
        }
        out.indented([&] {
            if (!is_script && !signature.sizes.empty())
                out.line("[[maybe_unused]] const std::int64_t* sizes = sizes_in(given, {});",
                         signature.ports.size());
            write_body();
        });
        out.line("}}");
    };

    const std::vector<Variant>& variants = target.graphs[graph].variants;
    std::size_t recording = 0;
    for (const CompiledGraph& earlier : std::span(target.graphs).first(graph))
        recording += earlier.variants.size();
    for (std::size_t i = 0; i < variants.size(); ++i) {
        write_function(variants.size() == 1 ? name : fmt::format("{}_{}", name, i), [&] {
            VariantWriter(out, target, variants[i], signature.sizes.size()).write(recording + i);
        });
        if (i + 1 == variants.size()) break;  // the last takes all that is left
        out.line("\n{} {}_{}_admits({}sizes) {{", is_script ? "function" : "bool", name, i,
                 is_script ? "" : "[[maybe_unused]] const std::int64_t* ");
        out.indented([&] {
            SizeWriter(out, language_of(target), variants[i].guards, signature.sizes.size())
                .write_checks();
            out.line("return true;");
        });
        out.line("}}");
    }
    if (variants.size() == 1) return;
    write_function(name, [&] {
        for (std::size_t i = 0; i < variants.size(); ++i) {
            out.line(
                "{}return {}_{}(run, given{});",
                i + 1 < variants.size() ? fmt::format("if ({}_{}_admits(sizes)) ", name, i) : "",
                name, i, is_script ? ", sizes" : "");
        }
    });
}

Needs needs_of(const Model& model, std::size_t graph) {
    constexpr std::int64_t cache_line = 64;
    std::int64_t temporaries = 0;
    std::int64_t shared = 0;
    for (const TargetCode& target : model.targets) {
        if (target.platform != Platform::cpu) continue;
        for (const Variant& variant : target.graphs[graph].variants) {
            for (const std::int64_t bytes : variant.temporaries)
                temporaries = std::max(temporaries, bytes);
            for_each_instruction(variant.plan.code, [&](const code::Instruction& x) {
                if (const auto* launch = std::get_if<code::Launch>(&x.action))
                    shared = std::max(shared, target.kernels[launch->kernel].binary.shared_bytes);
            });
        }
    }
    // A workspace may start anywhere, and its use starts at the next line.
    return {temporaries + shared > 0 ? temporaries + shared + cache_line : 0, shared};
}

}  // namespace fusile::aot
