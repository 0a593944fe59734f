#include "backends/cuda/linear_node.h"

#include "backends/cuda/checks.h"
#include "backends/cuda/pointwise.h"

#include <kiln/ops/generation.h>

namespace kiln::cuda {
namespace {

/// A block of the norm's kernel keeps a row in its registers.
constexpr int64_t kLongestNorm = 32768;

Space tokensBy(Shape const& shape) { return {shape, {axesBetween(0, std::ssize(shape) - 1), {std::ssize(shape) - 1}}}; }

class KernelAfterCopy final : public Kernel {
public:
    KernelAfterCopy(Dispatch copy, size_t input, KernelPtr kernel)
        : mCopy(std::move(copy)), mInput(input), mKernel(std::move(kernel)) {}

    void load(Site site) override { mKernel->load(site); }

    Launcher configure(Shapes shapes, Site site) const override {
        return [copy = Launch(mCopy, shapes), input = mInput, launch = mKernel->configure(shapes, site)](Run run) {
            if (run.out() != run.in(input)) {
                copy(run);
            }
            if (volume(run.input()) > 0) {
                launch(run);
            }
        };
    }

private:
    Dispatch mCopy;
    size_t mInput;
    KernelPtr mKernel;
};

void describeHeads(Generator& generator, Task const& task, LinearNode const& node) {
    bool const writesCache = node.schema.writesCache;
    generator.constant("kWritesCache", writesCache);
    generator.constant("kHalfHead", writesCache ? node.halfHead : 1);
    generator.constant("kQueryHeads", writesCache ? toInt(task.output(1).dim(1)) : 0);
    generator.constant("kKeyHeads", writesCache ? toInt(task.output().dim(2)) : 0);
    generator.constant("kPageTokens", writesCache ? toInt(task.output().dim(3)) : 1);
    if (!writesCache) {
        generator.view("y", outputOf(task), tokensBy(task.output().shape()));
        return;
    }
    generator.size("cachePages", task.output().dim(0));
    generator.view("cache", outputOf(task));
    generator.view("queries", outputOf(task, 1));
    size_t input = node.schema.cacheInput();
    for (char const* name : {"cosines", "sines", "slots"}) {
        generator.view(name, inputOf(task, ++input));
    }
    generator.method("fault", errorWord(generator, ops::CacheWrite::fault()));
}

} // namespace

LinearNode::LinearNode(Task const& task)
    : schema(task.as<ops::FusedLinear>()), rows(schema.rowsOf(toInt(task.input().dim(-1)))),
      tokens(tokensBy(task.input().shape()).length(0)), columns(toInt(task.input(1).dim(0))),
      halfHead(schema.writesCache ? toInt(task.output().dim(4)) / 2 : 0),
      normalizedBytes(schema.normalizes ? tokens * rows.depth * 2 : 0) {}

int64_t LinearNode::tiles(int64_t tileRows) const {
    return toInt(ceilDiv(columns, schema.paired ? tileRows / 2 : tileRows));
}

double LinearNode::flops() const {
    return 2 * static_cast<double>(optimumOf(tokens)) * static_cast<double>(columns * rows.depth) *
           static_cast<double>(schema.matrixCount());
}

double LinearNode::memoryMicroseconds(Task const& task) const {
    DeviceTraits const traits = task.device->traits();
    int64_t const rowBytes = rows.bits == 0 ? 2 * rows.depth : rows.bytes();
    double const bytes = static_cast<double>(columns * rowBytes) * static_cast<double>(schema.matrixCount()) +
                         static_cast<double>(optimumOf(tokens)) * static_cast<double>(2 * (rows.depth + columns));
    return traits.launchMicroseconds + bytes / traits.bytesPerMicrosecond;
}

std::optional<Proposal> LinearNode::proposeForTensorCores(Task const& task) const {
    Type const type = multipliedType(task);
    if (sizeOf(type) != 2 || rows.depth % 8 != 0 || halfHead % 8 != 0 || columns == 0 ||
        (schema.normalizes && (rows.depth > kLongestNorm || !task.input(schema.gainsInput()).isConstant()))) {
        return {};
    }
    Proposal proposal = proposeRowMajor(task);
    for (size_t index = 1; index <= schema.matrixCount(); ++index) {
        bool const mayRound = task.input().type() == Type::kFloat32 || task.input(index).type() == type;
        if (!task.input(index).isConstant() || (rows.bits == 0 && !mayRound)) {
            return {};
        }
        proposal.inputs[index] = {rows.bits == 0 ? type : Type::kUInt8, Layout::kLinear};
    }
    if (schema.normalizes) {
        // x stays as it lies, since it may need FP32 until it has been normalised.
        proposal.inputs[schema.gainsInput()] = {task.input(schema.gainsInput()).type(), Layout::kLinear};
        int64_t const most = rangeOf(normalizedBytes).max;
        proposal.workspaceBytes = most == INT64_MAX ? optimumOf(normalizedBytes) : most;
    } else {
        proposal.inputs[0] = {type, Layout::kLinear};
    }
    if (schema.writesCache) {
        proposal.inPlaceInput = static_cast<int32_t>(schema.cacheInput());
        proposal.inputs[schema.cacheInput()].layout = Layout::kLinear;
        proposal.outputs[0] = proposal.inputs[schema.cacheInput()];
        proposal.allowsPitch = false;
    }
    return proposal;
}

Generator LinearNode::describe(Task const& task, Reads reads) const {
    Operand const weights = inputOf(task, 1);
    Shape results = task.input().shape();
    results.back() = columns;
    Generator generator(task, normalizedBytes);
    generator.type("Element", multipliedType(task));
    generator.constant("kBits", rows.bits);
    generator.constant("kIsFloat8", rows.float8);
    generator.constant("kDepth", rows.depth);
    generator.constant("kGroup", rows.group);
    generator.constant("kScalesOffset", rows.scalesOffset());
    generator.constant("kZerosOffset", rows.zerosOffset());
    generator.constant("kColumns", columns);
    generator.constant("kRowBytes", toInt(weights.shape[1]) * sizeOf(weights.type));
    generator.constant("kIsPaired", schema.paired);
    generator.constant("kNormalizes", schema.normalizes);
    generator.real("kEpsilon", schema.epsilon);
    generator.size("tokens", tokens);
    Operand x = inputOf(task);
    if (schema.normalizes) {
        Operand normalized = scratch(multipliedType(task), x.shape);
        normalized.keepsFinite = task.input().type() == Type::kFloat32;
        generator.view("normalized", normalized, tokensBy(x.shape));
        generator.view("gains", inputOf(task, schema.gainsInput()));
        x = reads == Reads::kNormalized ? normalized : x;
    }
    generator.view("x", x, tokensBy(x.shape));
    generator.view("weights", weights, flatSpace(weights.shape));
    generator.view("lastWeights", inputOf(task, schema.matrixCount()), flatSpace(weights.shape));
    generator.epilogue("epilogue", schema.epilogue, schema.firstEpilogueOperand(), tokensBy(results),
                       schema.matrixCount());
    describeHeads(generator, task, *this);
    return generator;
}

Dispatch LinearNode::normDispatch(Task const& task) const {
    int const threads = 32 * powerOfTwoFor(toInt(ceilDiv(rows.depth, 512)), 32);
    return describe(task, Reads::kInput).compile("linear_norm", {{tokens, 1, 1}, threads});
}

KernelPtr LinearNode::afterCopyOfCache(Task const& task, KernelPtr kernel) const {
    if (!schema.writesCache) {
        return kernel;
    }
    return std::make_unique<KernelAfterCopy>(copyDispatch(task, inputOf(task, schema.cacheInput()), outputOf(task)),
                                             schema.cacheInput(), std::move(kernel));
}

} // namespace kiln::cuda
