// Softmax and reductions, over axes that are neighbours in a dense layout.
#include "backends/cpu/axis_span.h"
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"
#include "kernels/cpu/rows.h"

#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

#include <optional>

namespace kiln::cpu {
namespace {

/// An offer for each layout in which only `axes`, and axes of length 1, lie from the first of them to the last.
Proposals proposeAlong(Task const& task, Ints const& axes, double efficiency) {
    Value const input = task.input();
    Proposals proposals;
    for (Layout const layout : denseLayouts(input.rank())) {
        auto const mayLieBetween = [&](int64_t axis) {
            return std::ranges::count(axes, axis) > 0 || input.dim(axis) == 1;
        };
        if (fitsFloat32(input.type()) &&
            std::ranges::all_of(AxisSpan(layout, input.rank(), axes).axes(), mayLieBetween) &&
            (layout == Layout::kLinear || !task.inputIs(0, Layout::kLinear) || proposals.empty())) {
            proposals.push_back(proposeFloat32(task, layout, toText(layout)));
            proposals.back().microseconds = task.estimate(0, efficiency);
        }
    }
    return proposals;
}

/// Row-major [outer, length, inner], and the length of the result.
struct Sheets {
    Sheets(AxisSpan const& span, Shapes shapes)
        : outer(span.outer(shapes.input())), length(span.length(shapes.input())), inner(span.inner(shapes.input())),
          outputLength(span.length(shapes.output())) {}

    /// Calls body(input, output, columns) on parts of the tensors.
    template <typename Body>
    void forColumns(float const* input, float* output, int threads, Body const& body) const {
        constexpr int64_t kPartColumns = 64;
        int64_t const across = divideUp(inner, kPartColumns);
        parallelRanges(threads, outer * across, length * std::min(inner, kPartColumns), [&](Range range) {
            for (int64_t part = range.first; part < range.last; ++part) {
                int64_t const column = part % across * kPartColumns;
                body(input + part / across * length * inner + column,
                     output + part / across * outputLength * inner + column,
                     Columns{length, inner, std::min(kPartColumns, inner - column)});
            }
        });
    }

    /// A long span is first folded in this many pieces. Each thread then reads the rows that it has just written.
    int64_t pieces() const {
        constexpr int64_t kLongRow = 8192;
        int64_t const fewest = divideUp(length, inner == 1 ? kLongRow : kStretch);
        constexpr int64_t kShortColumn = 32;
        return fewest > 1 || (length > kShortColumn && length * inner > 2 * kLongRow) ? roundUp(fewest, 2) : 0;
    }

    int64_t outer;
    int64_t length;
    int64_t inner;
    int64_t outputLength;
};

class SoftmaxTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Proposals proposals = proposeAlong(task, {task.as<ops::Softmax>().axis}, 0.5);
        for (Proposal& proposal : proposals) {
            proposal.inPlaceInput = 0;
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        auto const schema = task.as<ops::Softmax>();
        AxisSpan const span(layoutNamed(variant), task.input().rank(), {schema.axis});
        auto const softmax = [schema](float const* input, float* output, Columns shape) {
            if (shape.stride == 1) {
                softmaxRow(input, output, shape.length, schema.logarithm);
            } else {
                softmaxColumns(input, output, shape, schema.logarithm);
            }
        };
        return makeKernel([=, threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [=, sheets = Sheets(span, shapes)](Run run) {
                sheets.forColumns(run.in<float>(), run.out<float>(), threads, softmax);
            };
        });
    }
};

std::optional<Fold> foldOf(ops::Reduction kind) {
    switch (kind) {
    case ops::Reduction::kSum:
    case ops::Reduction::kMean: return Fold::kSum;
    case ops::Reduction::kMin: return Fold::kMin;
    case ops::Reduction::kMax: return Fold::kMax;
    default: return std::nullopt;
    }
}

void reduce(Run run, Sheets sheets, Fold fold, int64_t divisor, int threads) {
    auto const* input = run.in<float>();
    if (int64_t const pieces = sheets.pieces(); pieces > 0) {
        float* const folded = floatWorkspace(run, sheets.outer * pieces * sheets.inner);
        parallelRanges(threads, sheets.outer * pieces, sheets.length / pieces * sheets.inner, [&](Range range) {
            for (int64_t piece = range.first; piece < range.last; ++piece) {
                Range const rows = partOf(sheets.length, pieces, piece % pieces);
                foldColumns(fold, 1, input + (piece / pieces * sheets.length + rows.first) * sheets.inner,
                            folded + piece * sheets.inner, {rows.size(), sheets.inner, sheets.inner});
            }
        });
        input = folded;
        sheets.length = pieces;
    }
    sheets.forColumns(input, run.out<float>(), threads, std::bind_front(foldColumns, fold, divisor));
}

class ReduceTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Reduce>();
        Proposals proposals = foldOf(schema.kind) ? proposeAlong(task, schema.axes, 0.8) : Proposals();
        for (Proposal& proposal : proposals) {
            OptimumShapes const optimum(task.self());
            Sheets const sheets({layoutNamed(proposal.variant), task.input().rank(), schema.axes}, Shapes(optimum));
            proposal.workspaceBytes = sheets.outer * sheets.pieces() * sheets.inner * sizeof(float);
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        auto const schema = task.as<ops::Reduce>();
        AxisSpan const span(layoutNamed(variant), task.input().rank(), schema.axes);
        return makeKernel([=, fold = foldOf(schema.kind).value(),
                           threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [=, sheets = Sheets(span, shapes)](Run run) {
                reduce(run, sheets, fold, schema.kind == ops::Reduction::kMean ? sheets.length : 1, threads);
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<SoftmaxTactic>("cpu.softmax", ops::Softmax::op(), "cpu");
    registry.addTactic<ReduceTactic>("cpu.reduce", ops::Reduce::op(), "cpu");
}

} // namespace kiln::cpu
