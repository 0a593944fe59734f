// Softmax and reductions, over axes that are neighbours in a dense layout.
#include "backends/cpu/axis_span.h"
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"
#include "kernels/cpu/rows.h"

#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

#include <array>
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

/// Makes a kernel that calls body(input, output, columns) on parts of its tensors.
template <typename Body>
KernelPtr kernelAlong(Task const& task, std::string const& variant, Ints const& axes, Body body) {
    AxisSpan const span(layoutNamed(variant), task.input().rank(), axes);
    return makeKernel([=, threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
        constexpr int64_t kPartColumns = 64;
        int64_t const length = span.length(shapes.input());
        int64_t const outputLength = span.length(shapes.output());
        int64_t const inner = span.inner(shapes.input());
        int64_t const across = divideUp(inner, kPartColumns);
        return [=, parts = span.outer(shapes.input()) * across](Run run) {
            auto const* const input = run.in<float>();
            auto* const output = run.out<float>();
            parallelRanges(threads, parts, length * std::min(inner, kPartColumns), [&](Range range) {
                for (int64_t part = range.first; part < range.last; ++part) {
                    int64_t const column = part % across * kPartColumns;
                    body(input + part / across * length * inner + column,
                         output + part / across * outputLength * inner + column,
                         Columns{length, inner, std::min(kPartColumns, inner - column)});
                }
            });
        };
    });
}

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
        return kernelAlong(task, variant, {schema.axis}, [schema](float const* input, float* output, Columns shape) {
            if (shape.stride == 1) {
                softmaxRow(input, output, shape.length, schema.logarithm);
            } else {
                softmaxColumns(input, output, shape, schema.logarithm);
            }
        });
    }
};

std::optional<Fold> foldOf(ops::Reduction kind) {
    switch (kind) {
    case ops::Reduction::kSum: return Fold::kSum;
    case ops::Reduction::kMean: return Fold::kMean;
    case ops::Reduction::kMin: return Fold::kMin;
    case ops::Reduction::kMax: return Fold::kMax;
    default: return std::nullopt;
    }
}

/// The extreme of a whole tensor, which a dynamic quantization starts with. Threads take pieces of it.
KernelPtr extremeKernel(Task const& task, Fold fold) {
    return makeKernel([=, threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
        return [=, count = volume(shapes.input())](Run run) {
            constexpr int64_t kMostPieces = 64;
            constexpr int64_t kShortestPiece = 8192;
            int64_t const pieces = std::clamp<int64_t>(count / kShortestPiece, 1, kMostPieces);
            auto const* const input = run.in<float>();
            std::array<float, kMostPieces> extremes{};
            parallelTasks(threads, pieces, [&](int64_t piece, int) {
                Range const range = partOf(count, pieces, piece);
                foldColumns(fold, input + range.first, &extremes[piece], {range.size(), 1, 1});
            });
            foldColumns(fold, extremes.data(), run.out<float>(), {pieces, 1, 1});
        };
    });
}

class ReduceTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Reduce>();
        return foldOf(schema.kind) ? proposeAlong(task, schema.axes, 0.8) : Proposals();
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        auto const schema = task.as<ops::Reduce>();
        Fold const fold = foldOf(schema.kind).value();
        if ((fold == Fold::kMin || fold == Fold::kMax) && task.output().count() == 1) {
            return extremeKernel(task, fold);
        }
        return kernelAlong(task, variant, schema.axes, std::bind_front(foldColumns, fold));
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<SoftmaxTactic>("cpu.softmax", ops::Softmax::op(), "cpu");
    registry.addTactic<ReduceTactic>("cpu.reduce", ops::Reduce::op(), "cpu");
}

} // namespace kiln::cpu
