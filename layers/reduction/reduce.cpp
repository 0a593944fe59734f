// Reductions and their running form.
#include "layers/common/interpreter.h"
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("reduction");

namespace kiln::layers {
namespace {

using ops::Reduction;

bool findsPosition(Reduction kind) { return kind == Reduction::kArgMin || kind == Reduction::kArgMax; }

template <typename Number>
Number identityOf(Reduction kind, Type type) {
    if (kind != Reduction::kMin && kind != Reduction::kMax) {
        return kind == Reduction::kProduct ? 1 : 0;
    }
    if constexpr (std::is_floating_point_v<Number>) {
        return kind == Reduction::kMin ? INFINITY : -INFINITY;
    } else {
        return kind == Reduction::kMin ? limitsOf(type).max : limitsOf(type).min;
    }
}

Dim smaller(Dim left, Dim right) { return minOf(left, right); }
Dim larger(Dim left, Dim right) { return maxOf(left, right); }
using layers::larger;
using layers::smaller;

template <typename Number>
Number accumulated(Reduction kind, Number total, Number next) {
    switch (kind) {
    case Reduction::kProduct: return total * next;
    case Reduction::kMin: return smaller(total, next);
    case Reduction::kMax: return larger(total, next);
    default: return total + next;
    }
}

/// Folds each element of a dense input into the total that broadcasts to it.
template <typename Number>
void accumulate(Reduction kind, Ints const& dims, std::vector<Number> const& input, Ints const& totalDims,
                std::vector<Number>& totals) {
    forEachRow(dims, {rowMajorStrides(dims), rowMajorStrides(totalDims)}, [&](Row const& row) {
        for (int64_t index = 0; index < row.length; ++index) {
            Number& total = totals[row.offsets[1] + index * row.steps[1]];
            total = accumulated(kind, total, input[row.offsets[0] + index]);
        }
    });
}

class ReduceOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const reduce = node.as<ops::Reduce>();
        expectInputs(node, 1);
        expectChoice(reduce.kind, Reduction::kArgMax, "'kind'");
        if (findsPosition(reduce.kind)) {
            expectEntries(reduce.axes.size(), 1, "'axes'");
        } else if (reduce.kind != Reduction::kMin && reduce.kind != Reduction::kMax) {
            expectNumber(node.input(), "the input");
        }
        if (std::ranges::adjacent_find(reduce.axes, std::greater_equal()) != reduce.axes.end()) {
            fail("the axes ", reduce.axes, " must rise");
        }
        Shape shape = node.input().shape();
        for (int64_t const axis : reduce.axes) {
            expectAxis(axis, node.input());
            shape[axis] = 1;
        }
        result.output(findsPosition(reduce.kind) ? Type::kInt64 : node.input().type(), shape);
        if (node.input().hasElements() && isSmall(shape) && reduce.kind != Reduction::kMean &&
            !findsPosition(reduce.kind)) {
            inferElements(node.input(), result, reduce.kind, shape);
        }
    }

    void reference(Node node, Run run) const override {
        auto const reduce = node.as<ops::Reduce>();
        withNumber(run.input().type, [&]<typename Number>(Number) {
            if (findsPosition(reduce.kind)) {
                findPositions<Number>(reduce, run);
            } else {
                findTotals<Number>(reduce.kind, run);
            }
        });
    }

private:
    static void inferElements(Value input, Inference result, Reduction kind, Shape const& shape) {
        Type const type = input.type();
        if (isStatic(input.elements())) {
            Ints totals(volume(shape).value, identityOf<int64_t>(kind, type));
            accumulate(kind, toInts(input.shape()), toInts(input.elements()), toInts(shape), totals);
            for (int64_t& total : totals) {
                total = wrapped(total, type);
            }
            return result.elements(toShape(totals));
        }
        Shape totals(volume(shape).value, identityOf<int64_t>(kind, type));
        accumulate(kind, toInts(input.shape()), input.elements(), toInts(shape), totals);
        for (Dim const total : type == Type::kInt64 ? Shape() : totals) {
            result.require(minOf(isAtMost(limitsOf(type).min, total), isAtMost(total, limitsOf(type).max)), "the size ",
                           total, " does not fit in ", type);
        }
        result.elements(totals);
    }

    template <typename Number>
    static void findTotals(Reduction kind, Run run) {
        std::vector<Number> totals(volume(run.output()), identityOf<Number>(kind, run.input().type));
        accumulate(kind, dimsOf(run.input()), loadInput<Number>(run), dimsOf(run.output()), totals);
        if (kind == Reduction::kMean && !totals.empty()) {
            int64_t const count = volume(run.input()) / std::ssize(totals);
            for (Number& total : totals) {
                total = std::is_integral_v<Number> && count == 0 ? 0 : total / count;
            }
        }
        storeOutput(run, totals);
    }

    template <typename Number>
    static void findPositions(ops::Reduce const& reduce, Run run) {
        std::vector<Number> const input = loadInput<Number>(run);
        auto const beats = [&](Number left, Number right) {
            return !std::isnan(right) &&
                   (std::isnan(left) || (reduce.kind == Reduction::kArgMin ? left < right : left > right));
        };
        Lines const lines(run.input(), reduce.axes[0]);
        for (int64_t line = 0; line < lines.count(); ++line) {
            int64_t best = 0;
            for (int64_t index = 1; index < lines.length; ++index) {
                Number const leader = input[lines.offset(line, best)];
                Number const next = input[lines.offset(line, index)];
                if (reduce.lastOfTies ? !beats(leader, next) : beats(next, leader)) {
                    best = index;
                }
            }
            run.out<int64_t>()[line] = best;
        }
    }
};

class ScanOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const scan = node.as<ops::Scan>();
        expectInputs(node, 1);
        expectNumber(node.input(), "the input");
        expectAxis(scan.axis, node.input());
        if (scan.kind != Reduction::kSum && scan.kind != Reduction::kProduct) {
            fail("'kind' must be a sum or a product");
        }
        result.output(node.input().type(), node.input().shape());
    }

    void reference(Node node, Run run) const override {
        auto const scan = node.as<ops::Scan>();
        Lines const lines(run.input(), scan.axis);
        withNumber(run.input().type, [&]<typename Number>(Number) {
            std::vector<Number> numbers = loadInput<Number>(run);
            for (int64_t line = 0; line < lines.count(); ++line) {
                auto total = identityOf<Number>(scan.kind, run.input().type);
                for (int64_t step = 0; step < lines.length; ++step) {
                    Number& element = numbers[lines.offset(line, scan.reverse ? lines.length - 1 - step : step)];
                    Number const earlier = std::exchange(total, accumulated(scan.kind, total, element));
                    element = scan.exclusive ? earlier : total;
                }
            }
            storeOutput(run, numbers);
        });
    }
};

KILN_REGISTER(registry) {
    registry.addOp<ReduceOp>(ops::Reduce::op());
    registry.addOp<ScanOp>(ops::Scan::op());
}

} // namespace
} // namespace kiln::layers
