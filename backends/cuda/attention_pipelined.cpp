// The tactic over kernels/cuda/attention_pipelined.cuh, and the launches that prepare a mask and FP8 values for it.
#include "backends/cuda/attention_node.h"
#include "backends/cuda/tensor_map.h"
#include "backends/cuda/wgmma_source.h"

#include <kiln/ops/quantized_attention.h>

namespace kiln::cuda {
namespace {

constexpr int kGroupThreads = 128;
constexpr int kBarrierBytes = 256;
/// Below this many queries or keys, starting the pipeline takes longer than it saves.
constexpr int64_t kShortestSequence = 160;

/// Variants are named after these numbers, so a row may go but must not change.
struct Form {
    int groups;
    int keys;

    int queries() const { return 64 * groups; }
    int producerRegisters() const { return groups == 2 ? 40 : 32; }
    int consumerRegisters() const { return groups == 2 ? 232 : 160; }
    std::string variant() const { return text(queries(), "x", keys); }
};

constexpr Form kForms[] = {
    {.groups = 2, .keys = 64}, {.groups = 2, .keys = 128}, {.groups = 2, .keys = 176}, {.groups = 2, .keys = 208},
    {.groups = 3, .keys = 64}, {.groups = 3, .keys = 96},  {.groups = 3, .keys = 128}, {.groups = 2, .keys = 192},
};

/// A form applied to a node.
class Pipeline {
public:
    Pipeline(Task const& task, Form const& form)
        : mTask(task), mForm(form), mSizes(task, multipliedType(task), 16), mScores(scoreSpace(task)),
          mGpu(propertiesOf(task)) {}

    bool fits() const {
        int const bookkeeping = mTask.inputs.size() > kAttentionMask ? 54 : isFloat8() ? 50 : 30;
        // Sums, scores, and the weights of the step before.
        int64_t const held = mSizes.valueColumns / 2 + mForm.keys / 2 + mForm.keys / (isFloat8() ? 8 : 4);
        // FP8 takes 32 keys at a time. In 16 bits, the form of 192 adds nothing to its neighbours.
        bool const suitsType = isFloat8() ? mForm.keys % 32 == 0 : mForm.keys != 192;
        return suitsType && held + bookkeeping <= mForm.consumerRegisters() && stages() >= 2;
    }

    /// The constants are fitted to an H100: see "Fitting the estimates" in cuda-kernels.md.
    double microseconds() const {
        constexpr double kClocksPerMicrosecond = 1500;
        constexpr double kStepClocks = 120;
        constexpr double kJobClocks = 600;
        constexpr double kKeyColumnsPerClock = 32;
        // The exponentials take as long as so many columns. A third group hides more of them.
        int64_t const exponentialColumns = mForm.groups == 2 ? 176 : 140;
        int64_t const columns =
            std::max<int64_t>((mSizes.headColumns + mSizes.valueColumns) / (isFloat8() ? 2 : 1), exponentialColumns);
        double const stepClocks = kStepClocks + static_cast<double>(mForm.keys * columns) / kKeyColumnsPerClock;
        auto steps = static_cast<double>(optimumOf(ceilDiv(mScores.shape[3], mForm.keys)));
        if (mTask.as<ops::Attention>().causal) {
            steps = std::min(steps, (steps + 1 + static_cast<double>(mForm.queries()) / mForm.keys) / 2);
        }
        auto const rounds = static_cast<double>(ceilDiv(optimumOf(jobs()), mGpu.multiprocessors).value);
        return mTask.device->traits().launchMicroseconds * (isSurveyed() ? 4 : 2) +
               rounds * mForm.groups * (kJobClocks + steps * stepClocks) / kClocksPerMicrosecond;
    }

    Dim workspaceBytes() const { return volume(packedValues().shape) + volume(lists().shape) * 4; }

    bool isFloat8() const { return mTask.self().is<ops::QuantizedAttention>(); }

    /// A mask that differs from head to head is a bias, which hides nothing.
    bool isSurveyed() const {
        return mTask.inputs.size() > kAttentionMask && !variesAlong(inputOf(mTask, kAttentionMask), mScores, 1);
    }

    Dispatch compileSurvey() const {
        constexpr int kThreads = 1024;
        Generator generator(mTask, workspaceBytes());
        addMask(generator);
        generator.constant("kBlockQueries", mForm.queries());
        generator.constant("kWarpKeys", mForm.keys);
        generator.constant("kSurveyWidth", widthDividing(mScores.shape[3], 8));
        generator.tensor("lists", lists());
        return generator.compile("attention_survey", {{lists().shape[0] * queryTiles(), 1, 1}, kThreads});
    }

    Dispatch compilePacking() const {
        constexpr int kThreadBytes = 64;
        Operand const values = inputOf(mTask, 2);
        Generator generator(mTask, workspaceBytes());
        generator.view("v", values);
        generator.size("keys", values.shape[1]);
        generator.constant("kValueSize", mSizes.valueColumns);
        addPackedValues(generator);
        return generator.compile("attention_float8",
                                 gridFor(floorDiv(volume(packedValues().shape), kThreadBytes), 128));
    }

    Dispatch compile() const {
        Type const type = multipliedType(mTask);
        Generator generator(mTask, workspaceBytes());
        addAttention(generator, mSizes);
        generator.tensor("lists", lists());
        addPackedValues(generator);
        generator.constant("kIsSurveyed", isSurveyed());
        generator.constant("kSectionPlanes", mGpu.multiprocessors / 4);
        generator.constant("kQueryWarps", 4 * mForm.groups);
        generator.constant("kKeyWarps", 1);
        generator.constant("kWarpKeys", mForm.keys);
        generator.constant("kStages", stages());
        generator.constant("kQueryStages", queryStages());
        generator.constant("kStagesOutput", stagesOutput());
        generator.constant("kProducerRegisters", mForm.producerRegisters());
        generator.constant("kConsumerRegisters", mForm.consumerRegisters());
        auto const sharedBytes = static_cast<uint32_t>(leastSharedBytes() + (queryStages() - 1) * queryBytes());
        generator.constant("kSharedBytes", sharedBytes);
        generator.define(Wgmma{type, mForm.keys, LeftOperand::kInPanel, false, true}.source("startScoring"));
        generator.define(
            Wgmma{type, static_cast<int>(mSizes.valueColumns), LeftOperand::kInRegisters, true, true}.source(
                "startWeighting"));
        return generator.compile(
            "attention_pipelined",
            {{minOf(jobs(), mGpu.multiprocessors), 1, 1}, (mForm.groups + 1) * kGroupThreads, sharedBytes});
    }

private:
    Dim queryTiles() const { return ceilDiv(mScores.shape[2], mForm.queries()); }
    Dim jobs() const { return mScores.shape[0] * mScores.shape[1] * queryTiles(); }
    /// [batch, tile of queries, entry]. Items of the batch that share their mask share their lists.
    Operand lists() const {
        if (!isSurveyed()) {
            return scratch(Type::kInt32, {0, 0, 0});
        }
        Dim const batches = variesAlong(inputOf(mTask, kAttentionMask), mScores, 0) ? mScores.shape[0] : 1;
        Operand lists = scratch(Type::kInt32, {batches, queryTiles(), ceilDiv(mScores.shape[3], mForm.keys) + 1},
                                floorDiv(volume(packedValues().shape), 4));
        lists.strides[0] = batches == 1 ? 0 : lists.strides[0];
        return lists;
    }

    int panelKeys() const { return widthDividing(mForm.keys, 128); }
    /// [batch, group, panel, byte], as attention_float8.cuh lays them out.
    Operand packedValues() const {
        Shape const values = mTask.input(2).shape();
        Dim const panels = ceilDiv(values[1], mForm.keys) * (mForm.keys / panelKeys());
        return scratch(Type::kFloat8, isFloat8()
                                          ? Shape{values[0], values[2], panels, panelKeys() * mSizes.valueColumns}
                                          : Shape(4, 0));
    }
    void addPackedValues(Generator& generator) const {
        generator.constant("kPanelKeys", panelKeys());
        generator.tensor("packedValues", packedValues());
    }

    int64_t stageBytes() const {
        return mForm.keys * (mSizes.headRowBytes + (isFloat8() ? mSizes.valueColumns : mSizes.valueRowBytes));
    }
    int64_t fixedBytes(bool withOutput) const {
        int64_t const settledRowBytes = isFloat8() ? 4 * mSizes.valueColumns : 0;
        return kBarrierBytes + queryBytes() +
               mForm.queries() * (settledRowBytes + (withOutput ? mSizes.valueRowBytes : 0));
    }
    bool stagesOutput() const { return fixedBytes(true) + 2 * stageBytes() <= mGpu.sharedBytes; }
    /// A power of two keeps the ring's arithmetic short.
    int stages() const {
        int64_t const most = (mGpu.sharedBytes - fixedBytes(stagesOutput())) / stageBytes();
        return most >= 4 ? 4 : most >= 2 ? 2 : 0;
    }
    int64_t leastSharedBytes() const { return fixedBytes(stagesOutput()) + stages() * stageBytes(); }
    int64_t queryBytes() const { return mForm.queries() * mSizes.headRowBytes; }
    /// With two, the next job's loads need not wait for the last scores of this one.
    int queryStages() const { return leastSharedBytes() + queryBytes() <= mGpu.sharedBytes ? 2 : 1; }

    Task mTask;
    Form mForm;
    HeadSizes mSizes;
    Space mScores;
    Properties mGpu;
};

class PipelinedKernel final : public Kernel {
public:
    PipelinedKernel(Task const& task, Form const& form) : mForm(form), mDispatch(Pipeline(task, form).compile()) {
        Pipeline const pipeline(task, form);
        if (pipeline.isSurveyed()) {
            mPreparations.push_back(pipeline.compileSurvey());
        }
        if (pipeline.isFloat8()) {
            mPreparations.push_back(pipeline.compilePacking());
        }
    }

    void load(Site /*site*/) override {
        mDispatch.load();
        std::ranges::for_each(mPreparations, &Dispatch::load);
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        std::vector<Launch> preparations;
        for (Dispatch const& dispatch : mPreparations) {
            preparations.emplace_back(dispatch, shapes);
        }
        return [preparations, attend = Launch(mDispatch, shapes), queries = RowMapper(shapes.input(0), mForm.queries()),
                keys = RowMapper(shapes.input(1), mForm.keys), values = RowMapper(shapes.input(2), mForm.keys),
                hasKeys = volume(shapes.input(1)) > 0](Run run) {
            for (Launch const& prepare : preparations) {
                prepare(run);
            }
            attend(run, queries.mapAt(run.in(0)), hasKeys ? keys.mapAt(run.in(1)) : CUtensorMap(),
                   hasKeys ? values.mapAt(run.in(2)) : CUtensorMap());
        };
    }

private:
    Form mForm;
    Dispatch mDispatch;
    std::vector<Dispatch> mPreparations;
};

/// Whether a tensor map can describe an input in the format that is asked for.
bool canBeMapped(Task const& task, size_t index, Format format) {
    Operand const operand =
        format.layout == Layout::kStrided ? inputOf(task, index) : scratch(format.type, task.input(index).shape());
    return hasAlignedRows(operand) && std::ranges::equal(operand.shape, operand.strides, [](Dim length, Dim stride) {
               return length == 1 || (stride != 0 && rangeOf(stride).min >= 0);
           });
}

Proposals offer(Task const& task) {
    std::optional<Proposal> proposal = proposeAttention(task);
    if (!proposal || propertiesOf(task).architecture != 90 || sizeOf(multipliedType(task)) > 2 ||
        static_cast<float>(task.as<ops::Attention>().scale) <= 0) {
        return {};
    }
    bool isWanted = task.effort == 3 || task.self().is<ops::QuantizedAttention>() || task.storedVariant != nullptr ||
                    std::min(optimumOf(task.input(0).dim(1)), optimumOf(task.input(1).dim(1))) >= kShortestSequence;
    for (size_t index = 0; index < kAttentionMask; ++index) {
        isWanted = isWanted && canBeMapped(task, index, proposal->inputs[index]);
    }
    Proposals proposals;
    for (Form const& form : kForms) {
        if (Pipeline const pipeline(task, form); isWanted && pipeline.fits()) {
            proposal->variant = form.variant();
            proposal->microseconds = pipeline.microseconds();
            proposal->workspaceBytes = optimumOf(pipeline.workspaceBytes());
            proposals.push_back(*proposal);
        }
    }
    return proposals;
}

KernelPtr create(Task const& task, std::string const& variant) {
    auto const* const form = std::ranges::find(kForms, variant, &Form::variant);
    if (form == std::end(kForms) || !Pipeline(task, *form).fits()) {
        fail("pipelined attention has no variant '", variant, "' for heads of this size");
    }
    return std::make_unique<PipelinedKernel>(task, *form);
}

KILN_REGISTER(registry) {
    addTactic<ops::Attention>(registry, create, offer, ".pipelined");
    addTactic<ops::QuantizedAttention>(registry, create, offer, ".pipelined");
}

} // namespace
} // namespace kiln::cuda
