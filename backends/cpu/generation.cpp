// The rotary embedding, the paged cache and sampling. Heads are read where they lie, if their features are adjacent.
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/paged_attention.h"
#include "kernels/cpu/sample.h"

#include <kiln/ops/generation.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

Format headsFormat(Task const& task, size_t input) {
    return {Type::kFloat32, hasContiguousRows(task, input) ? Layout::kStrided : Layout::kLinear};
}

class RotaryTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<ops::Rotary>();
        Proposal proposal = proposeFloat32(task, Layout::kLinear);
        proposal.inputs[0] = headsFormat(task, 0);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([threads = threadCount(task.settings())](Shapes, Site) -> Launcher {
            return [threads](Run run) {
                parallelRanges(threads, run.input().dims[0], volume(run.input(), 1),
                               [&](Range tokens) { turn(run, tokens); });
            };
        });
    }

private:
    static void turn(Run run, Range tokens) {
        TensorShape const& shape = run.input();
        int64_t const half = shape.dims[2] / 2;
        for (int64_t token = tokens.first; token < tokens.last; ++token) {
            float const* const cosines = run.in<float>(1) + token * half;
            float const* const sines = run.in<float>(2) + token * half;
            for (int64_t head = 0; head < shape.dims[1]; ++head) {
                float const* const from = run.in<float>() + token * shape.strides[0] + head * shape.strides[1];
                float* const to = run.out<float>() + (token * shape.dims[1] + head) * 2 * half;
                for (int64_t index = 0; index < half; ++index) {
                    to[index] = from[index] * cosines[index] - from[index + half] * sines[index];
                    to[index + half] = from[index + half] * cosines[index] + from[index] * sines[index];
                }
            }
        }
    }
};

class CacheWriteTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<ops::CacheWrite>();
        Proposal proposal = task.propose(Layout::kLinear);
        proposal.inputs[1] = headsFormat(task, 1);
        proposal.inputs[2] = headsFormat(task, 2);
        proposal.outputs[0] = proposal.inputs[0];
        proposal.inPlaceInput = 0;
        return {proposal};
    }

    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes, Site) -> Launcher { return write; });
    }

private:
    static void write(Run run) {
        TensorShape const& cache = run.input();
        int64_t const groups = cache.dims[2];
        int64_t const length = cache.dims[3];
        int64_t const features = cache.dims[4];
        if (run.out() != run.in()) {
            std::memcpy(run.out(), run.in(), bytesOf(cache));
        }
        for (int64_t token = 0; token < run.input(3).dims[0]; ++token) {
            int64_t const slot = run.in<int32_t>(3)[token];
            if (slot >= cache.dims[0] * length) {
                fail(ops::CacheWrite::fault());
            }
            for (int64_t part = 0; part < 2 && slot >= 0; ++part) {
                TensorShape const& heads = run.input(1 + part);
                int64_t const offset = ((slot / length * 2 + part) * groups * length + slot % length) * features;
                copyPlane(run.in<float>(1 + part) + token * heads.strides[0], {Type::kFloat32, heads.strides[1], 1},
                          run.out<char>() + offset * sizeOf(cache.type), {cache.type, length * features, 1}, groups,
                          features);
            }
        }
    }
};

class PagedAttentionTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const attention = task.as<ops::PagedAttention>();
        if (task.inputs[1].type != Type::kFloat32) {
            return {};
        }
        Proposal proposal = task.propose(Layout::kLinear);
        proposal.inputs[0] = headsFormat(task, 0);
        proposal.outputs[0].type = Type::kFloat32;
        OptimumShapes const optimum(task.self());
        proposal.workspaceBytes =
            shapeOf(Shapes(optimum), attention).scratchSize() * threadCount(task.settings()) * sizeof(float);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([attention = task.as<ops::PagedAttention>(),
                           threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            return [shape = shapeOf(shapes, attention), threads](Run run) {
                if (!attendToPages(shape,
                                   {run.in<float>(), run.in<float>(1), run.in<int32_t>(2), run.in<int32_t>(3),
                                    run.in<int32_t>(4), run.out<float>()},
                                   floatWorkspace(run, shape.scratchSize() * threads), threads)) {
                    fail(ops::PagedAttention::fault());
                }
            };
        });
    }

private:
    static PagedShape shapeOf(Shapes shapes, ops::PagedAttention const& attention) {
        TensorShape const& queries = shapes.input();
        TensorShape const& cache = shapes.input(1);
        return {.tokens = queries.dims[0],
                .heads = queries.dims[1],
                .groups = cache.dims[2],
                .features = cache.dims[4],
                .pageTokens = cache.dims[3],
                .cachePages = cache.dims[0],
                .sequences = shapes.input(2).dims[0],
                .sequencePages = shapes.input(2).dims[1],
                .window = attention.window,
                .scale = static_cast<float>(attention.scale),
                .tokenStride = queries.strides[0],
                .headStride = queries.strides[1]};
    }
};

class SampleTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        task.as<ops::Sample>();
        Proposal proposal = task.propose(Layout::kLinear);
        for (size_t const input : {0, 1, 3}) {
            proposal.inputs[input].type = Type::kFloat32;
        }
        proposal.workspaceBytes = toInt(task.input().dim(1)) * threadCount(task.settings()) * sizeof(float);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return makeKernel([threads = threadCount(task.settings())](Shapes, Site) -> Launcher {
            return [threads](Run run) {
                int64_t const vocabulary = run.input().dims[1];
                float* const scratch = floatWorkspace(run, vocabulary * threads);
                parallelTasks(threads, run.input().dims[0], [&](int64_t row, int worker) {
                    run.out<int32_t>()[row] = drawToken(std::span(run.in<float>() + row * vocabulary, vocabulary),
                                                        {run.in<float>(1)[row], run.in<int32_t>(2)[row],
                                                         run.in<float>(3)[row], run.in<uint64_t>(4)[row]},
                                                        scratch + worker * vocabulary);
                });
            };
        });
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<RotaryTactic>("cpu.rotary", ops::Rotary::op(), "cpu");
    registry.addTactic<CacheWriteTactic>("cpu.cacheWrite", ops::CacheWrite::op(), "cpu");
    registry.addTactic<PagedAttentionTactic>("cpu.pagedAttention", ops::PagedAttention::op(), "cpu");
    registry.addTactic<SampleTactic>("cpu.sample", ops::Sample::op(), "cpu");
}

} // namespace kiln::cpu
