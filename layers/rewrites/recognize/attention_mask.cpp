// An attention mask is kept as small as it was made, dropped when it is zero, and becomes a flag when it is causal.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/mask.h"
#include "layers/rewrites/support/ramp.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// Matrices that hold one number on and below the diagonal, and one above it.
struct Triangles {
    double lower;
    double upper;
};

std::optional<Triangles> measure(Value constant) {
    Ints const shape = toInts(padded(constant.shape(), std::max<size_t>(constant.rank(), 2)));
    int64_t const rows = shape.end()[-2];
    int64_t const columns = shape.back();
    if (constant.count() == 0) {
        return {};
    }
    Triangles const found{constant.real(0), constant.real(columns > 1 ? 1 : 0)};
    for (int64_t index = 0, count = toInt(constant.count()); index < count; ++index) {
        if (constant.real(index) != (index % columns <= index / columns % rows ? found.lower : found.upper)) {
            return {};
        }
    }
    return found;
}

std::optional<double> compute(Opcode opcode, Type type, std::array<double, 3> const& x) {
    bool const isLogical = type == Type::kBool;
    switch (opcode) {
    case kSelect: return x[0] != 0 ? x[1] : x[2];
    case kEqual: return x[0] == x[1];
    case kNot: return isLogical ? std::optional<double>(x[0] == 0) : std::nullopt;
    case kAnd: return isLogical ? std::optional(x[0] * x[1]) : std::nullopt;
    case kCast: return isLogical ? x[0] != 0 : x[0] == 0 || x[0] == 1 ? std::optional(x[0]) : std::nullopt;
    case kAdd: return isFloat(type) ? std::optional(x[0] + x[1]) : std::nullopt;
    case kSubtract: return isFloat(type) ? std::optional(x[0] - x[1]) : std::nullopt;
    case kMultiply: return isFloat(type) ? std::optional(x[0] * x[1]) : std::nullopt;
    default: return {};
    }
}

/// Finds the triangles of a term, as it is broadcast to matrices of `rows` by `columns`.
struct TriangleFinder {
    static constexpr int kMaxDepth = 8;

    Dim rows;
    Dim columns;

    std::optional<Triangles> find(Subexpression term, int depth = 0) const {
        Value const value = term.value();
        if (auto const number = term.scalar()) {
            return Triangles{*number, *number};
        }
        if (depth > kMaxDepth) {
            return {};
        }
        if (value && value.isConstant()) {
            return unlessBroadcast(measure(value), value);
        }
        if (Node const expand = source<ops::Expand>(value)) {
            return find(expand.input(), depth + 1);
        }
        if ((source<ops::Slice>(value) || source<ops::Reshape>(value)) && keepsDiagonal(value.producer())) {
            Value const whole = value.producer().input();
            return unlessBroadcast(TriangleFinder{whole.dim(-2), whole.dim(-1)}.find(whole, depth + 1), value);
        }
        return term.opcode() == kLess || term.opcode() == kLessEqual ? comparison(term) : arithmetic(term, depth);
    }

private:
    std::optional<Triangles> unlessBroadcast(std::optional<Triangles> found, Value value) const {
        bool const isWhole = value.rank() >= 2 && value.dim(-2) == rows && value.dim(-1) == columns;
        return found && (isWhole || found->lower == found->upper) ? found : std::nullopt;
    }

    static bool keepsDiagonal(Node view) {
        Value const from = view.input();
        if (from.rank() < 2 || view.output().rank() < 2) {
            return false;
        }
        if (view.is<ops::Reshape>()) {
            return from.dim(-2) == view.output().dim(-2) && from.dim(-1) == view.output().dim(-1);
        }
        auto const slice = view.as<ops::Slice>();
        return slice.starts.end()[-2] == slice.starts.back() && slice.steps.end()[-2] == 1 && slice.steps.back() == 1;
    }

    std::optional<Triangles> comparison(Subexpression term) const {
        // It is true where the margin is not negative.
        std::optional<Ramp> margin = combine(rampOf(term.operand(1)), rampOf(term.operand(0)), -1);
        if (!margin) {
            return {};
        }
        Dim const start = margin->start - (term.opcode() == kLess ? 1 : 0);
        if (start == 0 && margin->slopes == decltype(margin->slopes){{-2, {1, rows}}, {-1, {-1, columns}}}) {
            return Triangles{1, 0};
        }
        if (start == -1 && margin->slopes == decltype(margin->slopes){{-2, {-1, rows}}, {-1, {1, columns}}}) {
            return Triangles{0, 1};
        }
        return {};
    }

    std::optional<Triangles> arithmetic(Subexpression term, int depth) const {
        std::array<double, 3> lower{};
        std::array<double, 3> upper{};
        for (int index = 0; index < operandCount(term.opcode()); ++index) {
            auto const operand = find(term.operand(index), depth + 1);
            if (!operand) {
                return {};
            }
            lower[index] = operand->lower;
            upper[index] = operand->upper;
        }
        auto const below = compute(term.opcode(), term.type(), lower);
        auto const above = compute(term.opcode(), term.type(), upper);
        return below && above ? std::optional(Triangles{*below, *above}) : std::nullopt;
    }
};

bool simplifyMask(Node node, Graph const& graph) {
    Values inputs = node.inputs();
    if (inputs.size() < 4) {
        return false;
    }
    Value const mask = inputs[3];
    auto attention = node.as<ops::Attention>();
    auto const triangles = TriangleFinder{inputs[0].dim(1), inputs[1].dim(1)}.find(mask);
    if (triangles && triangles->lower == 0 && (triangles->upper == 0 || masksOut(triangles->upper, mask.type()))) {
        attention.causal = attention.causal || triangles->upper != 0;
        attention.zeroesMaskedRows = attention.maskReplaces = false;
        inputs.pop_back();
    } else if (Node const expand = source<ops::Expand>(mask)) {
        inputs[3] = ops::reshape(graph, expand.input(), padded(expand.input().shape(), 4));
    } else {
        return false;
    }
    return replace(graph, node.output(), graph.add(attention, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<simplifyMask>(registry, "attention-mask", ops::Attention::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
