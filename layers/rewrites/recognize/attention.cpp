// matmul(softmax(scaled and masked matmul(q, k)), v) becomes one attention node.
// Its operands get transposes, which cancel those of the model; attention_operands.cpp tidies them further.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/mask.h"
#include "layers/rewrites/support/rewrite.h"
#include "layers/rewrites/support/subexpression.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

constexpr int kMaxChanges = 8;
/// So low that a score added to it vanishes, as it does where a mask takes its place.
constexpr double kAbsorbing = -1e30;

/// Something done to the scores between the product and the softmax.
struct Change {
    enum Kind { kScale, kAddMask, kKeepWhere, kFillWhere, kRegroup } kind;
    /// The shape of the scores after it.
    Shape shape;
    Value operand;
    /// The factor, or the fill.
    double number = 0;
};

struct Scores {
    Node product;
    std::vector<Change> changes;

    bool regroups() const { return std::ranges::count(changes, Change::kRegroup, &Change::kind) > 0; }
    int64_t maskCount() const { return std::ssize(changes) - std::ranges::count(changes, Value(), &Change::operand); }
};

/// Skips a cast between floating types, as around a softmax that a 16-bit model keeps in FP32.
Value uncast(Value value) {
    Value const inner = Subexpression(value).operandOf(kCast).value();
    return inner && value.soleUser() && isFloat(inner.type()) && isFloat(value.type()) && sizeOf(value.type()) > 1
               ? inner
               : value;
}

bool keepsMatrices(Node reshape) {
    Value const from = reshape.input();
    Value const to = reshape.output();
    return from.rank() >= 2 && to.rank() >= 2 && from.dim(-1) == to.dim(-1) && from.dim(-2) == to.dim(-2);
}

/// The ways in which `value` may have been made from earlier scores.
std::vector<std::pair<Value, Change>> lastChanges(Value value) {
    Subexpression const term = value;
    std::vector<std::pair<Value, Change>> ways;
    auto const add = [&](Subexpression scores, Change::Kind kind, Value operand, double number) {
        ways.push_back({scores.value(), {kind, value.shape(), operand, number}});
    };
    if (auto const [scaled, factor] = term.scaling(); scaled && std::isnormal(factor) && factor > 0) {
        add(scaled, Change::kScale, {}, factor);
    }
    for (auto const& [scores, mask] : term.eitherWay(kAdd)) {
        if (mask.value()) {
            add(scores, Change::kAddMask, mask.value(), 0);
        }
    }
    for (int const kept : {1, 2}) {
        auto const fill = term.operandOf(kSelect, 3 - kept).scalar();
        if (fill && masksOut(*fill, value.type()) && term.operand().value()) {
            add(term.operand(kept), kept == 1 ? Change::kKeepWhere : Change::kFillWhere, term.operand().value(), *fill);
        }
    }
    if (Node const reshape = source<ops::Reshape>(value); reshape && keepsMatrices(reshape)) {
        add(reshape.input(), Change::kRegroup, {}, 0);
    }
    return ways;
}

std::optional<Scores> findScores(Value value, int depth = 0) {
    value = uncast(value);
    if (!value || !value.soleUser() || depth > kMaxChanges) {
        return {};
    }
    if (Node const product = soleSource<ops::MatMul>(value)) {
        return product.as<ops::MatMul>().epilogue.empty() ? std::optional(Scores{product}) : std::nullopt;
    }
    for (auto const& [earlier, change] : lastChanges(value)) {
        if (std::optional<Scores> scores = findScores(earlier, depth + 1)) {
            scores->changes.push_back(change);
            return scores;
        }
    }
    return {};
}

/// p, when `value` is select(isNan(p), 0, p) and nothing else needs p.
Value unguarded(Value value) {
    Subexpression const guard = value;
    Subexpression const test = guard.operandOf(kSelect, 0);
    Value const p = guard.operandOf(kSelect, 2).value();
    if (!p || test.operandOf(kIsNan) != p || guard.operand(1).scalar() != 0) {
        return {};
    }
    bool const isPrivate =
        !p.isOutput() && p.users().size() == (test.value() ? 2 : 1) && (!test.value() || test.value().soleUser());
    return isPrivate ? p : Value();
}

Shape withMatrix(Shape shape, Dim rows, Dim columns) {
    shape.end()[-2] = rows;
    shape.end()[-1] = columns;
    return shape;
}

/// [B, H, Q, K]. Where the model has merged batch and heads, its own split is taken, so that the reshapes cancel.
Shape splitHeads(Scores const& scores, Shape const& shape) {
    std::vector<Shape> candidates{shape};
    for (Change const& change : scores.changes) {
        candidates.push_back(change.shape);
    }
    if (Node const merge = source<ops::Reshape>(scores.product.input()); merge && keepsMatrices(merge)) {
        candidates.push_back(withMatrix(merge.input().shape(), shape.end()[-2], shape.back()));
    }
    for (Shape const& candidate : candidates) {
        if (candidate.size() == 4 && volume(candidate) == volume(shape)) {
            return candidate;
        }
    }
    size_t const batchAxes = shape.size() > 4 ? shape.size() - 3 : shape.size() - 2;
    return {volume(shape, 0, batchAxes), volume(shape, batchAxes, shape.size() - 2), shape.end()[-2], shape.back()};
}

/// Gives each mask the shape in which it broadcasts to `heads`, the split of `shape`. False when the changes
/// do not amount to one mask that is added.
bool fitMasks(Scores& scores, Shape const& shape, Shape const& heads) {
    if (scores.regroups() && scores.product.output().count() != volume(shape)) {
        return false;
    }
    for (Change& change : scores.changes) {
        if (!change.operand) {
            continue;
        }
        auto const fitted = reshapedOperand(change.operand.shape(), scores.regroups() ? change.shape : shape, heads);
        // A fill may only be lowered where no other mask competes with it.
        if (!fitted || (change.kind != Change::kAddMask && change.number > kAbsorbing && scores.maskCount() > 1)) {
            return false;
        }
        change.shape = *fitted;
    }
    return true;
}

/// The shape to which all masks were fitted: `heads`, or one that splits its batch, as into images and their windows.
std::optional<Shape> fitMasksSomehow(Scores& scores, Shape const& shape, Shape const& heads) {
    std::vector<Shape> candidates{heads};
    for (Change const& change : scores.changes) {
        if (change.shape.size() > 4 && std::equal(heads.rbegin(), heads.rend() - 1, change.shape.rbegin())) {
            candidates.push_back(change.shape);
        }
    }
    for (Shape const& candidate : candidates) {
        if (Scores fitted = scores; volume(candidate) == volume(heads) && fitMasks(fitted, shape, candidate)) {
            scores = std::move(fitted);
            return candidate;
        }
    }
    return {};
}

/// A mask that broadcasts to `split` as one for a single batch axis.
Value withOneBatchAxis(Graph const& graph, Value mask, Shape split) {
    Shape const own = padded(mask.shape(), split.size());
    std::copy(own.end() - 3, own.end(), split.end() - 3);
    return ops::reshape(graph, ops::expand(graph, mask, split),
                        {volume(split, 0, split.size() - 3), own.end()[-3], own.end()[-2], own.back()});
}

/// What the changes add to the scaled scores. Null when they add nothing.
Value buildMask(Graph const& graph, Scores const& scores) {
    std::vector<Change> const& changes = scores.changes;
    if (scores.maskCount() == 0) {
        return {};
    }
    bool const isDouble = std::ranges::any_of(
        changes, [](Change const& change) { return change.operand && change.operand.type() == Type::kFloat64; });
    Type const type = isDouble ? Type::kFloat64 : Type::kFloat32;
    FormulaBuilder builder;
    int32_t const zero = builder.constant(0, type);
    int32_t mask = zero;
    for (Change const& change : changes) {
        if (change.kind == Change::kScale && mask != zero) {
            mask = builder.apply(kMultiply, mask, builder.constant(change.number, type));
        }
        if (!change.operand) {
            continue;
        }
        int32_t const operand = builder.read(ops::reshape(graph, change.operand, change.shape));
        if (change.kind == Change::kAddMask) {
            mask = scores.maskCount() == 1 ? operand : builder.apply(kAdd, mask, builder.cast(operand, type));
        } else {
            int32_t const fill = builder.constant(std::min(change.number, kAbsorbing), type);
            mask = change.kind == Change::kKeepWhere ? builder.apply(kSelect, operand, mask, fill)
                                                     : builder.apply(kSelect, operand, fill, mask);
        }
    }
    return emit(graph, builder.finish(mask));
}

/// Broadcasts the matrices of `value` as the model does, then gives them the batch and heads of `heads`.
Value perHead(Graph const& graph, Value value, Shape const& leading, Shape const& heads, Dim rows, Dim columns) {
    Value const whole = ops::expand(graph, value, withMatrix(leading, rows, columns));
    return ops::reshape(graph, whole, withMatrix(heads, rows, columns));
}

bool recognizeAttention(Node node, Graph const& graph) {
    Value const weights = uncast(node.input(0));
    Value const v = node.input(1);
    Value const guarded = unguarded(weights);
    Node const softmax = guarded ? source<ops::Softmax>(guarded) : soleSource<ops::Softmax>(weights);
    if (!softmax || !weights.soleUser() || v == node.input(0) || !node.as<ops::MatMul>().epilogue.empty()) {
        return false;
    }
    Shape const shape = weights.shape();
    auto const normalization = softmax.as<ops::Softmax>();
    std::optional<Scores> scores = findScores(softmax.input());
    if (!scores || normalization.logarithm || normalization.axis != weights.rank() - 1 || volume(shape) == 0 ||
        scores->product.input().type() != v.type() ||
        node.output().shape() != withMatrix(shape, weights.dim(-2), v.dim(-1))) {
        return false;
    }
    Shape const heads = splitHeads(*scores, shape);
    std::optional<Shape> const masked = fitMasksSomehow(*scores, shape, heads);
    if (!masked) {
        return false;
    }

    Value const q = scores->product.input(0);
    Value const k = scores->product.input(1);
    Shape const leading = scores->regroups() ? scores->product.output().shape() : shape;
    Ints const swapHeads{0, 2, 1, 3};
    Values operands{ops::transpose(graph, perHead(graph, q, leading, heads, heads[2], q.dim(-1)), swapHeads),
                    ops::transpose(graph, perHead(graph, k, leading, heads, k.dim(-2), heads[3]), {0, 3, 1, 2}),
                    ops::transpose(graph, perHead(graph, v, shape, heads, v.dim(-2), v.dim(-1)), swapHeads)};
    if (Value const mask = buildMask(graph, *scores)) {
        operands.push_back(*masked == heads ? mask : withOneBatchAxis(graph, mask, *masked));
    }
    ops::Attention attention{.zeroesNan = static_cast<bool>(guarded)};
    for (Change const& change : scores->changes) {
        attention.scale *= change.kind == Change::kScale ? change.number : 1;
        attention.maskReplaces =
            attention.maskReplaces || change.kind == Change::kKeepWhere || change.kind == Change::kFillWhere;
    }
    Value const result = ops::transpose(graph, graph.add(attention, operands), swapHeads);
    return replace(graph, node.output(), ops::reshape(graph, result, node.output().shape()));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<recognizeAttention>(registry, "recognize-attention", ops::MatMul::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
