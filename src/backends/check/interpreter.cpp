// A group's invocations run in step, one instruction at a time. That order hides races, so the
// arrays look for them. The groups of a kernel with grid barriers all run in step too.
//
// An asynchronous copy or product touches its memory both when it starts and when it is waited for,
// so that whatever comes between is a race. Warpgroups with roles of their own run as coroutines,
// and each arrival at an mbarrier gives the others a turn, so a producer is as early as it can be.

#include "backends/check/interpreter.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <numeric>
#include <vector>

#include "backends/check/checked_array.hpp"
#include "backends/check/coroutines.hpp"
#include "backends/check/mbarrier.hpp"
#include "backends/check/tensor_cores.hpp"
#include "base/os/float_mode.hpp"
#include "base/types/error.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/ir/text.hpp"
#include "kernel/ir/tile_copy.hpp"

namespace fusile::check {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Kind;
using Invocations = std::vector<int>;  // of the groups that run at once, in order

// Like a real device's limit, it makes a kernel with grid barriers cope with fewer groups.
constexpr std::int64_t max_resident_groups = 3;

class Interpreter {
public:
    Interpreter(const ir::Kernel& kernel, const runtime::Launch& launch, const Target& target)
        : kernel_(kernel),
          launch_(launch),
          subgroup_size_(target.subgroup_size),
          max_iterations_(target.max_iterations),
          is_resident_(contains(kernel, Kind::grid_barrier)),
          groups_(is_resident_ ? std::min(launch.groups, max_resident_groups) : launch.groups),
          groups_at_once_(is_resident_ ? static_cast<int>(groups_) : 1),
          invocations_(groups_at_once_ * kernel.group_size),
          barriers_passed_(groups_at_once_) {
        for (const Instruction& instruction : kernel.instructions) {
            registers_.emplace_back(std::size_t{instruction.width} * invocations_);
        }
        auto buffer = launch.buffers.begin();
        for (const ir::Array& array : kernel.arrays) {
            if (!is_buffer(array.space)) {
                const int copies = array.space == ir::Space::local ? invocations_ : groups_at_once_;
                auto& bytes =
                    group_memory_.emplace_back(copies * array.length * bytes_of(array.dtype));
                arrays_.emplace_back(array, runtime::Memory{bytes.data(), std::ssize(bytes)});
            } else {
                arrays_.emplace_back(array, *buffer++);
            }
        }
    }

    void run() {
        Invocations all(invocations_);
        std::iota(all.begin(), all.end(), 0);
        for (first_group_ = 0; first_group_ < groups_; first_group_ += groups_at_once_) {
            iterations_.assign(all.size(), 0);
            copies_.assign(all.size(), {{}});
            products_.assign(ceil_div(invocations_, ir::warpgroup_size), {});
            mbarriers_.clear();
            run(kernel_.body, all);
            for (const auto& [place, mbarrier] : mbarriers_) {
                if (!mbarrier.copies.empty())
                    report(mbarrier.copies.front().id, 0, "a copy that nothing waits for");
            }
            for (const int i : all) {
                copies_[i].emplace_back();
                finish_copies(i, 0);
            }
        }
    }

private:
    std::uint64_t& bits(Id id, int invocation, std::uint64_t element = 0) {
        return registers_[id][element * invocations_ + invocation];
    }
    std::int64_t group_of(int invocation) const {
        return first_group_ + invocation / kernel_.group_size;
    }
    int local_id(int invocation) const { return invocation % kernel_.group_size; }
    int lane_of(int invocation) const { return local_id(invocation) % subgroup_size_; }
    Number value(Id id, int invocation) { return {kernel_[id].dtype, bits(id, invocation)}; }

    template <class Exception = DeviceError>
    [[noreturn]] void report(Id id, int invocation, std::string_view fault) const {
        const int site = kernel_[id].site;
        fail<Exception>("check: {} in kernel {}, group {}, invocation {}, at {}", fault,
                        kernel_.sites.empty() ? kernel_.name : kernel_.sites[0],
                        group_of(invocation), local_id(invocation),
                        site != 0 ? kernel_.sites[site] : '`' + ir::to_string(kernel_, id) + '`');
    }

    void run(const ir::Block& block, const Invocations& active) {
        if (active.empty()) return;
        for (const Id id : block) {
            const Kind kind = kernel_[id].kind;
            if (is_collective(kind) && !are_all_there(kind, active)) {
                report(id, active.front(),
                       "a barrier or a subgroup op that only some invocations reach (move it out "
                       "of the branch)");
            }
            if (kind == Kind::when) {
                branch(kernel_[id], active);
            } else if (kind == Kind::loop) {
                loop(id, active);
            } else if (kind == Kind::repeat) {
                repeat(id, active);
            } else if (kind == Kind::barrier) {
                for (std::size_t i = 0; i < active.size(); i += kernel_.group_size)
                    ++barriers_passed_[active[i] / kernel_.group_size];
            } else if (kind == Kind::grid_barrier) {
                ++grid_barriers_passed_;
            } else if (kind == Kind::multiply_tiles) {
                for (std::size_t i = 0; i < active.size(); i += ir::warpgroup_size)
                    start_product(id, active[i]);
            } else if (kind == Kind::wait_for_tiles) {
                for (std::size_t i = 0; i < active.size(); i += ir::warpgroup_size)
                    finish_products(active[i], kernel_[id].detail);
            } else if (kind == Kind::arrive) {
                for (const int invocation : active) arrive(id, invocation);
                warpgroups_.yield();
            } else {
                for (const int invocation : active) step(id, invocation);
            }
        }
    }

    bool are_all_there(Kind collective, const Invocations& active) const {
        if (collective == Kind::grid_barrier) return std::ssize(active) == invocations_;
        if (warpgroups_.are_running())
            return collective != Kind::barrier && active.size() == ir::warpgroup_size;
        const auto leaders = std::ranges::count(active, 0, [&](int i) { return local_id(i); });
        return std::ssize(active) == leaders * kernel_.group_size;
    }

    void branch(const Instruction& when, const Invocations& active) {
        const auto is_limit = [&](Id id) { return kernel_[id].kind == Kind::limit_registers; };
        if (std::ranges::any_of(when.body, is_limit)) return specialise(when, active);
        Invocations taken;
        Invocations others;
        for (const int i : active) (bits(when.operands[0], i) != 0 ? taken : others).push_back(i);
        run(when.body, taken);
        run(when.otherwise, others);
    }

    void specialise(const Instruction& when, const Invocations& active) {
        std::vector<std::function<void()>> roles;
        for (auto first = active.begin(); first != active.end(); first += ir::warpgroup_size) {
            roles.emplace_back([this, &when, own = Invocations(first, first + ir::warpgroup_size)] {
                const os::StandardFloatMode mode(kernel_.float_mode.flushes_subnormals);
                run(bits(when.operands[0], own[0]) != 0 ? when.body : when.otherwise, own);
            });
        }
        warpgroups_.run(roles);
    }

    void loop(Id id, Invocations active) {
        const Instruction& loop = kernel_[id];
        const auto with_counter = [&](ir::Op op, Id operand, int i, DType result) {
            return ir::evaluate(op, std::array{value(id, i), value(operand, i)}, result).bits;
        };
        for (const int i : active) bits(id, i) = bits(loop.operands[0], i);
        while (!active.empty()) {
            std::erase_if(active, [&](int i) {
                return with_counter(ir::Op::less, loop.operands[1], i, bool_) == 0;
            });
            iterate(id, active);
            for (const int i : active) {
                bits(id, i) = with_counter(ir::Op::add, loop.operands[2], i, loop.dtype);
            }
        }
    }

    void repeat(Id id, Invocations active) {
        while (!active.empty()) {
            std::erase_if(active, [&](int i) { return bits(kernel_[id].operands[0], i) == 0; });
            iterate(id, active);
        }
    }

    void iterate(Id loop, const Invocations& active) {
        for (const int i : active) {
            if (++iterations_[i] > max_iterations_)
                report(loop, i, "more iterations than the device allows");
        }
        run(kernel_[loop].body, active);
    }

    void step(Id id, int i) {
        const Instruction& instruction = kernel_[id];
        const std::vector<Id>& operands = instruction.operands;
        std::uint64_t& result = bits(id, i);
        switch (instruction.kind) {
        case Kind::constant: result = instruction.immediate; break;
        case Kind::argument:
            for (int e = 0; e < instruction.width; ++e) {
                bits(id, i, e) =
                    Number::from_bits(instruction.dtype,
                                      launch_.arguments[instruction.immediate] >> 32 * e)
                        .bits;
            }
            break;
        case Kind::group_id: result = Number::from(group_of(i), instruction.dtype).bits; break;
        case Kind::group_count: result = Number::from(groups_, instruction.dtype).bits; break;
        case Kind::local_id: result = local_id(i); break;
        case Kind::apply: {
            std::array<Number, 3> values;
            std::ranges::transform(operands, values.begin(), [&](Id x) { return value(x, i); });
            result =
                evaluate(instruction.op, {values.data(), operands.size()}, instruction.dtype).bits;
            break;
        }
        case Kind::pack:
            for (std::size_t e = 0; e < operands.size(); ++e) bits(id, i, e) = bits(operands[e], i);
            break;
        case Kind::extract: result = bits(operands[0], i, instruction.immediate); break;
        case Kind::extract_word: {
            const int each = bit_width(kernel_[operands[0]].dtype);
            result = 0;
            for (int e = 0; e < 32 / each; ++e)
                result |= bits(operands[0], i, instruction.immediate * 32 / each + e) << e * each;
            break;
        }
        case Kind::permute_bytes:
            result = permuted_bytes(bits(operands[0], i) | bits(operands[1], i) << 32,
                                    instruction.immediate);
            break;
        case Kind::fma_pairs:
            result = fma_of_pairs(static_cast<DType>(instruction.immediate), bits(operands[0], i),
                                  bits(operands[1], i), bits(operands[2], i));
            break;
        case Kind::variable:
        case Kind::read: result = bits(operands[0], i); break;
        case Kind::assign: bits(operands[0], i) = bits(operands[1], i); break;
        case Kind::copy_async: copy(id, i); break;
        case Kind::copy_tile: copy_tile(id, i); break;
        case Kind::init_mbarrier:
            admit(id, i, instruction.immediate, value(operands[0], i).as_int64(), Access::write);
            mbarriers_.insert_or_assign({instruction.immediate, bits(operands[0], i)},
                                        Mbarrier(value(operands[1], i).as_int64()));
            break;
        case Kind::wait_for_phase: wait_for_phase(id, i); break;
        case Kind::limit_registers:
        case Kind::prefetch:
        case Kind::wait_for_launches: break;
        case Kind::commit_copies: copies_[i].emplace_back(); break;
        case Kind::wait_for_copies: finish_copies(i, instruction.immediate); break;
        case Kind::round_pair: {
            const auto rounded = [&](Id x) {
                return evaluate(ir::Op::cast, std::array{value(x, i)},
                                static_cast<DType>(instruction.immediate))
                    .bits;
            };
            result = rounded(operands[0]) | rounded(operands[1]) << 16;
            break;
        }
        case FUSILE_ACCESS_KINDS: access(id, i); break;
        case Kind::shuffle_xor:
            result = of_lane(id, i, 0, lane_of(i) ^ static_cast<int>(instruction.immediate));
            break;
        case Kind::shuffle:
            result = of_lane(id, i, 0, static_cast<int>(bits(operands[1], i)));
            break;
        case Kind::broadcast: result = of_lane(id, i, 0, 0); break;
        case Kind::ballot:
            result = 0;
            for (int other = 0; other < subgroup_size_; ++other)
                result |= of_lane(id, i, 0, other) << other;
            break;
        case Kind::load_blocks: load_blocks(id, i); break;
        case Kind::multiply_blocks: multiply_blocks(id, i); break;
        case Kind::when:
        case Kind::loop:
        case Kind::repeat:
        case Kind::grid_barrier:
        case Kind::barrier:
        case Kind::arrive:
        case Kind::multiply_tiles:
        case Kind::wait_for_tiles:
        case Kind::parameter:
        case Kind::result:
        case Kind::jump: internal_error("an instruction is no step of one invocation");
        }
    }

    /// An operand as another lane of the invocation's subgroup has it.
    std::uint64_t of_lane(Id id, int i, int operand, int lane) {
        const int other = i - lane_of(i) + lane;
        if (lane < 0 || lane >= subgroup_size_ || group_of(other) != group_of(i))
            report(id, i, "a shuffle from outside the subgroup");
        return bits(kernel_[id].operands[operand], other);
    }

    void multiply_blocks(Id id, int i) {
        const auto operand = [&](int place, int lane) { return of_lane(id, i, place, lane); };
        const auto dtype = static_cast<DType>(kernel_[id].immediate);
        for (int e = 0; e < kernel_[id].width; ++e)
            bits(id, i, e) = sum_of_block_product(dtype, lane_of(i), e, operand).bits;
    }

    /// The place of an element in its array's memory. Reports whatever is wrong with the access.
    std::int64_t admit(Id id, int i, std::uint64_t array, std::int64_t index, Access access) {
        const ir::Space space = kernel_.arrays[array].space;
        const std::int64_t length =
            is_buffer(space) ? arrays_[array].length() : kernel_.arrays[array].length;
        const auto element = [&] { return fmt::format("element {} of {}", index, length); };
        if (index < 0 || index >= length)
            report<IndexError>(id, i, fmt::format("an access out of bounds ({})", element()));
        const int group = i / kernel_.group_size;
        const int copy = space == ir::Space::local ? i : space == ir::Space::shared ? group : 0;
        const std::int64_t place = copy * length + index;
        if (const auto fault = arrays_[array].admit(place, access,
                                                    {group_of(i), i, barriers_passed_[group],
                                                     grid_barriers_passed_, kernel_[id].site})) {
            const bool is_known = fault->rival && fault->rival->site != 0;
            report(
                id, i,
                fmt::format("{}{} ({})", fault->what,
                            is_known ? " at " + kernel_.sites[fault->rival->site] : "", element()));
        }
        return place;
    }

    std::uint64_t read(Id id, int i, std::uint64_t array, std::int64_t index) {
        return arrays_[array].get(admit(id, i, array, index, Access::read));
    }

    std::int64_t aligned_index(Id id, std::size_t operand, int i, int width) {
        const std::int64_t index = value(kernel_[id].operands[operand], i).as_int64();
        if (index % width != 0)
            report(id, i,
                   fmt::format("a misaligned access ({} is no multiple of {})", index, width));
        return index;
    }

    void load_blocks(Id id, int i) {
        const int lane = lane_of(i);
        for (int block = 0; block < 4; ++block) {
            bits(id, i, block) = 0;
            for (int half = 0; half < 2; ++half) {
                auto [row, column] = place_in_block(lane, half);
                if (kernel_[id].detail != 0) std::swap(row, column);
                const std::int64_t start = aligned_index(id, 0, i - lane + block * 8 + row, 8);
                bits(id, i, block) |= read(id, i, kernel_[id].immediate, start + column)
                                      << 16 * half;
            }
        }
    }

    void copy(Id id, int i) {
        const Instruction& x = kernel_[id];
        const bool is_enabled = bits(x.operands[2], i) != 0;
        for (int e = 0; e < x.width; ++e) {
            const std::int64_t index = aligned_index(id, 0, i, x.width) + e;
            arrays_[x.immediate].set_in_flight(admit(id, i, x.immediate, index, Access::write),
                                               true);
            copies_[i].back().push_back(
                {id, index,
                 is_enabled ? read(id, i, x.detail, aligned_index(id, 1, i, x.width) + e) : 0});
        }
    }

    // The last batch is the one that is not yet committed.
    void finish_copies(int i, std::size_t batches_left) {
        for (; copies_[i].size() > batches_left + 1; copies_[i].pop_front()) {
            for (const Copy& copy : copies_[i].front()) land(copy, i);
        }
    }

    void land(const Copy& copy, int i) {
        const std::uint64_t array = kernel_[copy.id].immediate;
        arrays_[array].set_in_flight(
            i / kernel_.group_size * kernel_.arrays[array].length + copy.index, false);
        arrays_[array].set(admit(copy.id, i, array, copy.index, Access::write), copy.bits);
    }

    Mbarrier& mbarrier_at(Id id, int i, std::uint64_t array, Id index) {
        admit(id, i, array, value(index, i).as_int64(), Access::read);
        return mbarriers_.at({array, bits(index, i)});
    }

    void arrive(Id id, int i) {
        const Instruction& x = kernel_[id];
        if (!mbarrier_at(id, i, x.immediate, x.operands[0])
                 .arrive(value(x.operands[1], i).as_int64()))
            report(id, i, "more arrivals at an mbarrier than its phase has");
    }

    // The copies land as late as they can. A phase's end is then taken to order the whole group.
    void wait_for_phase(Id id, int i) {
        const Instruction& x = kernel_[id];
        Mbarrier& mbarrier = mbarrier_at(id, i, x.immediate, x.operands[0]);
        const auto has_ended = [&] { return mbarrier.parity() != bits(x.operands[1], i); };
        if (!warpgroups_.wait_until([&] { return has_ended() || mbarrier.can_end_phase(); }))
            report(id, i, "a wait for a phase of an mbarrier that will never end");
        if (!has_ended()) {
            ++barriers_passed_[i / kernel_.group_size];
            for (const Copy& copy : mbarrier.end_phase()) land(copy, i);
        }
        ++barriers_passed_[i / kernel_.group_size];
    }

    void copy_tile(Id id, int i) {
        using ir::TileCopy;
        const Instruction& x = kernel_[id];
        const TensorMap map = TileCopy::map_of(kernel_, x);
        const std::int64_t start =
            aligned_index(id, TileCopy::destination, i, 8 * ir::panel_columns);
        Mbarrier& mbarrier = mbarrier_at(id, i, bits(x.operands[TileCopy::mbarriers], i),
                                         x.operands[TileCopy::mbarrier]);
        std::vector<std::int64_t> corner;
        for (int axis = 0; axis < map.rank; ++axis)
            corner.push_back(value(x.operands[TileCopy::first_coordinate + axis], i).as_int64());
        if (!is_aligned(map, launch_.arguments) || corner[0] % ir::piece_columns != 0)
            report(id, i, "a copy of rows that do not start at multiples of 16 bytes");
        for (int element = 0; element < map.box_rows * ir::panel_columns; ++element) {
            const std::int64_t index = ir::swizzled(start + element);
            const auto source = place_in_tensor(map, launch_.arguments, corner, element);
            arrays_[x.immediate].set_in_flight(admit(id, i, x.immediate, index, Access::write),
                                               true);
            mbarrier.copies.push_back({id, index, source ? read(id, i, x.detail, *source) : 0});
        }
    }

    void start_product(Id id, int first) {
        const Instruction& x = kernel_[id];
        const ir::TileProduct product(kernel_, x);
        TileOperands operands(product);
        Product started{id};
        const auto element = [&](const ir::TileProduct::Tile& tile, int offset) {
            const std::int64_t start =
                aligned_index(id, tile.start_operand, first, 8 * ir::panel_columns);
            started.reads.emplace_back(tile.array, ir::swizzled(start + offset));
            const auto [array, index] = started.reads.back();
            return Number{kernel_.arrays[array].dtype, read_as_warpgroup(id, first, array, index)}
                .as_double();
        };
        for (int step = 0; step < product.depth; ++step) {
            for (int column = 0; column < product.columns; ++column)
                operands.right[column * product.depth + step] =
                    element(product.right, product.right_offset(step, column));
            for (int row = 0; row < ir::warpgroup_rows && product.left; ++row)
                operands.left[row * product.depth + step] =
                    element(*product.left, product.left_offset(row, step));
        }
        for (int thread = 0; thread < ir::warpgroup_size && !product.left; ++thread) {
            for (int half = 0; half < product.depth / 2; ++half) {
                const auto [row, step] = place_in_tile(thread, half);
                const Id word = x.operands[ir::TileProduct::first_of_left + half / 2];
                operands.left[row * product.depth + step] =
                    Number::from_bits(kernel_.arrays[product.right.array].dtype,
                                      bits(word, first + thread) >> 16 * (half % 2))
                        .as_double();
            }
        }
        // A product may follow another into the same sums.
        set_sums_in_flight(id, first, false);
        CheckedArray& sums = arrays_[x.immediate];
        for (int thread = 0; thread < ir::warpgroup_size; ++thread) {
            for (int i = 0; i < product.columns / 2; ++i) {
                const std::int64_t place = admit(id, first + thread, x.immediate, i, Access::write);
                double sum = operands.dot_product(place_in_tile(thread, i));
                if (product.has(ir::TileProduct::accumulates))
                    sum += Number{float32, sums.get(place)}.as_double();
                sums.set(place, Number::from(sum, float32).bits);
            }
        }
        set_sums_in_flight(id, first, true);
        products_[first / ir::warpgroup_size].push_back(std::move(started));
    }

    void set_sums_in_flight(Id product, int first, bool are_in_flight) {
        const std::uint64_t sums = kernel_[product].immediate;
        const std::int64_t length = kernel_.arrays[sums].length;
        for (std::int64_t i = 0; i < ir::warpgroup_size * length; ++i)
            arrays_[sums].set_in_flight(first * length + i, are_in_flight);
    }

    void finish_products(int first, std::size_t left) {
        std::deque<Product>& products = products_[first / ir::warpgroup_size];
        for (; products.size() > left; products.pop_front()) {
            const auto& [id, reads] = products.front();
            for (const auto& [array, index] : reads) read_as_warpgroup(id, first, array, index);
            set_sums_in_flight(id, first, false);
        }
        for (const Product& later : products) set_sums_in_flight(later.id, first, true);
    }

    // With two readers, no thread's own write is in order either.
    std::uint64_t read_as_warpgroup(Id id, int first, std::uint64_t array, std::int64_t index) {
        read(id, first + 1, array, index);
        return read(id, first, array, index);
    }

    void access(Id id, int i) {
        const Instruction& x = kernel_[id];
        for (int e = 0; e < x.width; ++e) bits(id, i, e) = 0;
        if (bits(x.operands[ir::enabled_operand], i) == 0) return;

        CheckedArray& array = arrays_[x.immediate];
        const std::int64_t first = aligned_index(id, ir::index_operand, i, x.width);
        const Access access = x.kind == Kind::store                   ? Access::write
                              : x.kind == Kind::load && x.detail == 0 ? Access::read
                                                                      : Access::atomic;
        for (int e = 0; e < x.width; ++e) {
            const std::int64_t index = admit(id, i, x.immediate, first + e, access);
            if (access != Access::write) bits(id, i, e) = array.get(index);
            if (x.kind == Kind::load) continue;
            const Number old{x.dtype, bits(id, i, e)};
            const Number given{x.dtype, bits(x.operands[ir::value_operand], i, e)};
            if (x.kind == Kind::compare_exchange &&
                old.bits != bits(x.operands[ir::expected_operand], i))
                continue;
            array.set(
                index,
                (x.kind == Kind::atomic ? evaluate(x.op, std::array{old, given}, x.dtype) : given)
                    .bits);
        }
    }

    struct Product {
        Id id;
        std::vector<std::pair<std::uint64_t, std::int64_t>> reads = {};  // array and index
    };

    const ir::Kernel& kernel_;
    const runtime::Launch& launch_;
    int subgroup_size_;
    std::int64_t max_iterations_;
    bool is_resident_;
    std::int64_t groups_;
    int groups_at_once_;
    int invocations_;                   // of those groups
    std::vector<int> barriers_passed_;  // by each of them
    int grid_barriers_passed_ = 0;
    std::vector<std::int64_t> iterations_;  // by invocation
    std::vector<std::vector<std::uint64_t>> registers_;
    std::vector<std::vector<std::byte>> group_memory_;
    std::vector<CheckedArray> arrays_;
    // What is in flight, the oldest first. Each invocation has its own batches of copies.
    std::vector<std::deque<std::vector<Copy>>> copies_;
    std::vector<std::deque<Product>> products_;                              // by warpgroup
    std::map<std::pair<std::uint64_t, std::uint64_t>, Mbarrier> mbarriers_;  // by array and index
    Coroutines warpgroups_;
    std::int64_t first_group_ = 0;
};

}  // namespace

void interpret(const ir::Kernel& kernel, const runtime::Launch& launch, const Target& target) {
    const auto require_within = [&](std::string_view what, std::int64_t used, std::int64_t limit) {
        if (used <= limit) return;
        fail<DeviceError>("check: kernel {} has {} {}, and {} allows {}", kernel.name, used, what,
                          target.architecture, limit);
    };
    require_within("groups", launch.groups, target.max_groups);
    require_within("buffers", std::ssize(launch.buffers), target.max_buffers);
    require_within("arguments", std::ssize(launch.arguments), target.max_arguments);
    if (kernel.sites.empty()) {  // a user's kernel has been held to limits of its own
        require_within("invocations a group", kernel.group_size, target.largest_group());
        require_within("bytes of shared memory", ir::shared_bytes(kernel),
                       std::max(target.shared_bytes, target.max_user_shared_bytes));
    }

    const os::StandardFloatMode mode(kernel.float_mode.flushes_subnormals);
    Interpreter(kernel, launch, target).run();
}

}  // namespace fusile::check
