#include "layers/rewrites/support/ramp.h"

#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

constexpr int kMaxDepth = 8;

/// Numbers stay this small, so that no arithmetic on ramps overflows.
bool isSmall(double number) { return std::abs(number) <= INT32_MAX; }

/// A length without a limit counts too: it is that of a tensor in memory.
bool isSmall(Dim dim) {
    DimRange const range = rangeOf(dim);
    return range.min >= -INT32_MAX && (range.max <= INT32_MAX || range.max == INT64_MAX);
}

/// For the tensor of `shape` whose elements lie `pitch` apart in `constant`, from `first` on.
std::optional<Ramp> measure(Value constant, Ints const& shape, int64_t first, int64_t pitch) {
    int64_t const count = toInt(constant.count()) / pitch;
    auto const at = [&](int64_t index) { return constant.real(first + index * pitch); };
    if (count == 0 || !isSmall(at(0))) {
        return {};
    }
    Ramp ramp{static_cast<int64_t>(at(0))};
    int64_t stride = 1;
    for (int64_t axis = -1; axis >= -std::ssize(shape); --axis) {
        int64_t const length = shape.end()[axis];
        double const step = length > 1 ? at(stride) - at(0) : 0;
        // The inner axes are checked already, so each later block must be the one before it, a step higher.
        for (int64_t index = stride; index < stride * length; ++index) {
            if (!isSmall(at(index)) || at(index) != at(index - stride) + step) {
                return {};
            }
        }
        if (step != 0) {
            ramp.slopes[axis] = {static_cast<int64_t>(step), length};
        }
        stride *= length;
    }
    return ramp;
}

/// Each sloping axis must come through whole.
std::optional<Ramp> reshaped(Ramp const& ramp, Shape const& from, Shape const& to) {
    Ramp result{ramp.start};
    for (auto const& [axis, slope] : ramp.slopes) {
        Dim const inner = volume(from, from.size() + axis + 1);
        int64_t moved = -1;
        while (moved >= -std::ssize(to) &&
               (to.end()[moved] != slope.length || volume(to, to.size() + moved + 1) != inner)) {
            --moved;
        }
        if (moved < -std::ssize(to) || from.end()[axis] != slope.length || inner == 0) {
            return {};
        }
        result.slopes[moved] = slope;
    }
    return result;
}

std::optional<Ramp> sliced(Ramp ramp, Shape const& from, ops::Slice const& slice) {
    for (auto& [axis, slope] : ramp.slopes) {
        if (slice.steps.end()[axis] != 1 || from.end()[axis] != slope.length) {
            return {};
        }
        ramp.start = ramp.start + slice.starts.end()[axis] * slope.step;
        slope.length = slice.sizes.end()[axis];
    }
    return ramp;
}

std::optional<Ramp> follow(Subexpression term, int depth) {
    if (!term || depth > kMaxDepth || !isInteger(term.type())) {
        return {};
    }
    Value const value = term.value();
    if (auto const number = term.scalar()) {
        return isSmall(*number) ? std::optional(Ramp{static_cast<int64_t>(*number)}) : std::nullopt;
    }
    if (value && value.isConstant()) {
        return measure(value, toInts(value.shape()), 0, 1);
    }
    if (term.type() != Type::kInt64) {
        return {};
    }
    if (value && value.hasElements() && value.count() == 1) {
        return Ramp{value.elements()[0]};
    }
    if (term.opcode() == Opcode::kAdd || term.opcode() == Opcode::kSubtract) {
        return combine(follow(term.operand(0), depth + 1), follow(term.operand(1), depth + 1),
                       term.opcode() == Opcode::kAdd ? 1 : -1);
    }
    if (auto const [scaled, factor] = term.scaling(); scaled && factor != 0 && isSmall(factor)) {
        return combine(Ramp(), follow(scaled, depth + 1), static_cast<int64_t>(factor));
    }
    if (source<ops::Iota>(value)) {
        return Ramp{0, {{-1, {1, value.dim(0)}}}};
    }
    if (!source<ops::Expand>(value) && !source<ops::Reshape>(value) && !source<ops::Slice>(value)) {
        return {};
    }
    Node const view = value.producer();
    std::optional<Ramp> inner = follow(view.input(), depth + 1);
    if (!inner || view.is<ops::Expand>()) {
        return inner;
    }
    return view.is<ops::Slice>() ? sliced(*inner, view.input().shape(), view.as<ops::Slice>())
                                 : reshaped(*inner, view.input().shape(), value.shape());
}

} // namespace

std::optional<Ramp> rampOf(Subexpression term) { return follow(term, 0); }

std::optional<Ramp> rampOfColumn(Value indices, int64_t column) {
    Shape rows = indices.shape();
    int64_t const columns = toInt(rows.back());
    rows.pop_back();
    if (indices.isConstant()) {
        return measure(indices, toInts(rows), column, columns);
    }
    Value part = indices;
    if (Node const concat = source<ops::Concat>(indices); concat && std::ssize(concat.inputs()) == columns) {
        bool const joinsColumns = concat.as<ops::Concat>().axis == indices.rank() - 1 &&
                                  std::ranges::all_of(concat.inputs(), [](Value one) { return one.dim(-1) == 1; });
        part = joinsColumns ? concat.input(column) : indices;
    }
    std::optional<Ramp> const ramp = part.dim(-1) == 1 ? rampOf(part) : std::nullopt;
    return ramp ? reshaped(*ramp, part.shape(), rows) : ramp;
}

std::optional<Ramp> combine(std::optional<Ramp> left, std::optional<Ramp> const& right, int64_t factor) {
    if (!left || !right || !isSmall(right->start)) {
        return {};
    }
    left->start = left->start + right->start * factor;
    for (auto const& [axis, slope] : right->slopes) {
        if (!isSmall(static_cast<double>(slope.step) * static_cast<double>(factor)) ||
            !left->slopes.emplace(axis, Ramp::Slope{slope.step * factor, slope.length}).second) {
            return {};
        }
    }
    return left;
}

} // namespace kiln::rewrites
