// Normalisation. A few rows at a time go through the prologue, the statistics and the epilogue while in the cache.
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"
#include "kernels/cpu/rows.h"

#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

#include <optional>

namespace kiln::cpu {
namespace {

constexpr int64_t kCachedElements = 4096;

/// The prologue, or a copy where x is an output and has none.
Program prologueOf(ops::Normalize const& schema) {
    bool const copies = schema.prologue.empty() && schema.alsoGivesInput;
    return copies ? Program{{.opcode = Opcode::kInput, .type = Type::kFloat32}} : schema.prologue;
}

std::optional<CompiledProgram> compile(Program const& program) {
    return program.empty() ? std::nullopt : std::optional(CompiledProgram(program));
}

class NormalizeKernel final : public Kernel {
public:
    explicit NormalizeKernel(Task const& task)
        : mSchema(task.as<ops::Normalize>()), mSources(mSchema.sourceCount()), mInputCount(task.inputs.size()),
          mPrologue(compile(prologueOf(mSchema))), mEpilogue(compile(mSchema.epilogue)),
          mThreads(threadCount(task.settings())) {}

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        TensorShape const& output = shapes.output();
        Maps maps;
        if (mPrologue) {
            maps.prologue = mapOver(*mPrologue, output, Layout::kLinear, inputShapes(shapes, 0, mSources));
        }
        if (mEpilogue) {
            maps.epilogue =
                mapOver(*mEpilogue, output, Layout::kLinear, inputShapes(shapes, mSources, mInputCount, {output}));
        }
        return [this, maps](Run run) { launch(run, maps); };
    }

private:
    struct Maps {
        std::optional<ElementMap> prologue;
        std::optional<ElementMap> epilogue;
    };

    void launch(Run run, Maps const& maps) const {
        auto* const output = run.out<float>();
        ProgramTensors before{{}, run.out(mSchema.alsoGivesInput ? 1 : 0)};
        ProgramTensors after{{output}, output};
        for (size_t input = 0; input < mInputCount; ++input) {
            (input < mSources ? before.inputs[input] : after.inputs[input - mSources + 1]) = run.in(input);
        }
        auto const* const source = maps.prologue ? static_cast<float const*>(before.output) : run.in<float>();
        int64_t const length = volume(run.output(), mSchema.firstAxis);
        int64_t const step = divideUp(kCachedElements, length);
        parallelRanges(mThreads, volume(run.output(), 0, mSchema.firstAxis), length, [&](Range rows) {
            for (int64_t row = rows.first; row < rows.last; row += step) {
                Range const elements{row * length, std::min(row + step, rows.last) * length};
                if (maps.prologue) {
                    maps.prologue->runElements(before, elements);
                }
                for (int64_t start = elements.first; start < elements.last; start += length) {
                    normalizeRow(source + start, output + start, length, mSchema.epsilon, mSchema.centered);
                }
                if (maps.epilogue) {
                    maps.epilogue->runElements(after, elements);
                }
            }
        });
    }

    ops::Normalize mSchema;
    size_t mSources;
    size_t mInputCount;
    std::optional<CompiledProgram> mPrologue;
    std::optional<CompiledProgram> mEpilogue;
    int mThreads;
};

class NormalizeTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Normalize>();
        Type const type = schema.prologue.empty() ? task.input().type() : schema.prologue.back().type;
        if (!schema.twin.empty() || !fitsFloat32(type) || !fitsFloat32(task.output().type()) ||
            task.inputs.size() > kMaxProgramInputs || !CompiledProgram::accepts(schema.prologue) ||
            !CompiledProgram::accepts(schema.epilogue)) {
            return {};
        }
        Proposal proposal = proposeFloat32(task, Layout::kLinear);
        for (size_t input = schema.prologue.empty() ? 1 : 0; input < task.inputs.size(); ++input) {
            proposal.inputs[input] = anyStrides(task, input, Layout::kLinear);
        }
        proposal.microseconds = task.estimate(0, 0.6);
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return std::make_unique<NormalizeKernel>(task);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<NormalizeTactic>("cpu.normalize", ops::Normalize::op(), "cpu"); }

} // namespace kiln::cpu
