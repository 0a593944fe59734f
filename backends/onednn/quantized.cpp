// 8-bit convolution and matmul by oneDNN. It gives the sums, and our own program then runs the whole epilogue.
//
// Without VNNI, oneDNN adds pairs of products in 16 bits, which saturate unless the activations are from 0 to 127.
// So it only ever gets those. The top bits are added one by one if they are few, and else in a second pass.
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/threads.h"
#include "backends/cpu/support/windows.h"
#include "backends/onednn/primitive.h"
#include "kernels/cpu/top_bits.h"

#include <kiln/ops/quantized.h>
#include <kiln/sdk/plugin.h>

namespace kiln::onednn {
namespace {

using DataType = dnnl::memory::data_type;

constexpr size_t kOwnInputs = 2;
/// With a top bit in more than one of this many bytes, a second pass is faster.
constexpr int64_t kSparseRatio = 16;

size_t aligned(size_t bytes) { return cpu::roundUp(static_cast<int64_t>(bytes), 256); }

class QuantizedKernel final : public Kernel {
public:
    explicit QuantizedKernel(Task const& task)
        : mNode(task.self()), mIsConv(mNode.is<ops::QuantizedConv>()),
          mLayout(mIsConv ? Layout::kChannelsLast : Layout::kLinear), mThreads(cpu::threadCount(task.settings())),
          mEpilogue(epilogueOf(mNode)) {}

    static bool accepts(Task const& task) {
        Value const weights = task.input(1);
        if (weights.type() != Type::kInt8 || !weights.isConstant() || weights.count() == 0 ||
            !cpu::CompiledProgram::accepts(epilogueOf(task.self())) || task.inputs.size() > cpu::kMaxProgramInputs) {
            return false;
        }
        // Beyond this, a sum could leave int32.
        constexpr int64_t kLongestSum = INT32_MAX / (255 * 128);
        if (!task.self().is<ops::QuantizedConv>()) {
            return weights.count() == weights.dim(-2) * weights.dim(-1) && toInt(weights.dim(-2)) <= kLongestSum;
        }
        auto const conv = task.as<ops::Conv>();
        Shape const shape = weights.shape();
        return cpu::hasSupportedAxes(task.input()) && toInt(volume(shape, 1)) <= kLongestSum &&
               windowsMeetInput(task.input(), {shape.begin() + 2, shape.end()}, conv.dilations, conv.padsBefore,
                                conv.padsAfter);
    }
    static double flops(Task const& task) {
        return task.self().is<ops::QuantizedConv>() ? cpu::convFlops(task.self()) : cpu::matMulFlops(task.self());
    }

    Proposals propose(Task const& task, double flops) const {
        cpu::OptimumShapes const optimum(mNode);
        if (optimumOf(task.output().count()) == 0) {
            return {};
        }
        dnnl::primitive_desc const description = describe(Shapes(optimum));
        if (!isFast(description)) {
            return {};
        }
        Proposal proposal = task.propose(mLayout);
        proposal.inputs[1].layout = Layout::kPacked;
        for (size_t input = kOwnInputs; input < task.inputs.size(); ++input) {
            proposal.inputs[input] = cpu::anyStrides(task, input, mLayout);
        }
        // The top bits may take a second pass, and each instruction of the epilogue takes one.
        constexpr double kFlopsOfAPass = 8;
        double const epilogueFlops =
            kFlopsOfAPass * cpu::optimumProduct(task.output().count(), epilogueOf(mNode).size());
        proposal.microseconds =
            2 * task.estimate(flops / 2, 0.75) + epilogueFlops / task.device->traits().flopsPerMicrosecond;
        proposal.workspaceBytes = Workspace(description).bytes();
        proposal.runsOnHost = true;
        proposal.configureMicroseconds = microsecondsToCreate(description);
        return {proposal};
    }

    void load(Site /*site*/) override {
        cpu::OptimumShapes const optimum(mNode);
        ThreadScope const scope(mThreads);
        if (dnnl::primitive_desc const description = describe(Shapes(optimum))) {
            packed(description);
        }
        if (mIsConv && !isGrouped()) {
            Ints const dims = weightDims();
            int64_t const depth = toInt(volume(mNode.input(1).shape(), 1));
            int64_t const taps = depth / dims[1];
            mWeightRows.resize(dims[0] * depth);
            cpu::StridedCopy({{taps, {1, dims[1] * dims[0]}}, {dims[1], {taps, dims[0]}}, {dims[0], {depth, 1}}},
                             Type::kInt8, Type::kInt8)
                .run(mNode.input(1).data(), mWeightRows.data(), mThreads);
        }
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        if (volume(shapes.output()) == 0) {
            return [](Run) {};
        }
        dnnl::primitive_desc const description = describe(shapes);
        requireKernel(description, shapes);
        TensorShape sums = shapes.output();
        sums.type = Type::kInt32;
        ThreadScope const scope(mThreads);
        Execution const execution{description,
                                  dnnl::primitive(description),
                                  dnnl::stream(engine()),
                                  packed(description),
                                  cpu::mapOver(mEpilogue, shapes.output(), mLayout,
                                               cpu::inputShapes(shapes, kOwnInputs, mNode.inputCount(), {sums})),
                                  windowAt(shapes),
                                  isGrouped()};
        return [this, execution](Run run) { launch(execution, run); };
    }

private:
    struct Execution {
        dnnl::primitive_desc description;
        dnnl::primitive primitive;
        dnnl::stream stream;
        dnnl::memory weights;
        cpu::ElementMap epilogue;
        cpu::WindowShape window;
        bool isGrouped;
    };

    /// Two sets of sums, the input's two parts, and oneDNN's own scratch memory.
    struct Workspace {
        explicit Workspace(dnnl::primitive_desc const& description)
            : sums(aligned(description.dst_desc(0).get_size())), input(aligned(description.src_desc(0).get_size())),
              scratch(description.scratchpad_desc().get_size()) {}

        size_t bytes() const { return 2 * (sums + input) + scratch; }

        size_t sums;
        size_t input;
        size_t scratch;
    };

    static Program epilogueOf(Node node) {
        Program const given =
            node.is<ops::QuantizedConv>() ? node.as<ops::Conv>().epilogue : node.as<ops::MatMul>().epilogue;
        return given.empty() ? Program{{.opcode = Opcode::kInput, .type = Type::kFloat32}} : given;
    }

    bool isGrouped() const { return mIsConv && mNode.as<ops::Conv>().groups > 1; }

    /// A matmul's rows are images of one pixel.
    cpu::WindowShape windowAt(Shapes shapes) const {
        if (mIsConv) {
            return cpu::windowOf(mNode.as<ops::Conv>(), shapes.input(1).dims + 2, shapes);
        }
        Ints const dims = weightDims();
        return {{}, volume(shapes.output()) / dims[1], dims[0], dims[1], false};
    }

    /// [depth, columns] or [groups, outputs, inputs, taps...], without an axis for a single group.
    Ints weightDims() const {
        Ints dims = toInts(mNode.input(1).shape());
        if (!mIsConv) {
            return {dims.end() - 2, dims.end()};
        }
        if (int64_t const groups = mNode.as<ops::Conv>().groups; groups > 1) {
            dims[0] /= groups;
            dims.insert(dims.begin(), groups);
        }
        return dims;
    }

    dnnl::memory packed(dnnl::primitive_desc const& description) const {
        Descriptor const given = describeDense(weightDims(), Layout::kLinear, DataType::s8);
        return mWeights.in(description.weights_desc(0), given, mNode.input(1));
    }

    dnnl::primitive_desc describe(Shapes shapes) const {
        ThreadScope const scope(mThreads);
        dnnl::primitive_attr attributes;
        attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
        Ints const dims = weightDims();
        Descriptor const weights = describeAny(dims, DataType::s8);
        if (!mIsConv) {
            int64_t const rows = volume(shapes.output()) / dims[1];
            return describePrimitive<dnnl::matmul>(attributes, describeDense({rows, dims[0]}, mLayout, DataType::u8),
                                                   weights, describeDense({rows, dims[1]}, mLayout, DataType::s32));
        }
        auto const conv = mNode.as<ops::Conv>();
        return describePrimitive<dnnl::convolution_forward>(
            attributes, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
            describeDense(dimsOf(shapes.input()), mLayout, DataType::u8), weights,
            describeDense(dimsOf(shapes.output()), mLayout, DataType::s32), conv.strides, gapsOf(conv.dilations),
            shapes.evaluate(conv.padsBefore), shapes.evaluate(conv.padsAfter));
    }

    void launch(Execution const& execution, Run run) const {
        dnnl::primitive_desc const& description = execution.description;
        Workspace const sizes(description);
        auto* const start = static_cast<uint8_t*>(run.workspace(sizes.bytes()));
        auto* const sums = reinterpret_cast<int32_t*>(start);
        auto* const topSums = reinterpret_cast<int32_t*>(start + sizes.sums);
        uint8_t* const low = start + 2 * sizes.sums;
        uint8_t* const top = low + sizes.input;
        auto const multiply = [&](uint8_t const* from, int32_t* to) {
            ThreadScope const scope(mThreads);
            execution.primitive.execute(
                execution.stream,
                {{DNNL_ARG_SRC, {description.src_desc(0), engine(), const_cast<uint8_t*>(from)}},
                 {DNNL_ARG_WEIGHTS, execution.weights},
                 {DNNL_ARG_DST, {description.dst_desc(0), engine(), to}},
                 {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine(), top + sizes.input}}});
        };
        auto const* const input = run.in<uint8_t>();
        int64_t const count = volume(run.input());
        int16_t const factor = run.input().type == Type::kInt8 ? -cpu::kTopBit : cpu::kTopBit;
        if (int64_t const topBits = cpu::countTopBits(input, count); topBits == 0) {
            multiply(input, sums);
        } else if (topBits <= count / kSparseRatio && !execution.isGrouped) {
            cpu::splitTopBits(input, count, low, nullptr, mThreads);
            multiply(low, sums);
            int8_t const* const rows = mIsConv ? mWeightRows.data() : mNode.input(1).data<int8_t>();
            cpu::addTopBits(execution.window, input, rows, factor, sums, mThreads);
        } else {
            cpu::splitTopBits(input, count, low, top, mThreads);
            multiply(low, sums);
            multiply(top, topSums);
            cpu::addTopSums(topSums, volume(run.output()), factor, sums, mThreads);
        }
        cpu::ProgramTensors tensors{{sums}, run.out()};
        for (size_t operand = kOwnInputs; operand < mNode.inputCount(); ++operand) {
            tensors.inputs[operand - kOwnInputs + 1] = run.in(operand);
        }
        execution.epilogue.runAll(tensors, mThreads);
    }

    Node mNode;
    bool mIsConv;
    Layout mLayout;
    int mThreads;
    cpu::CompiledProgram mEpilogue;
    PackedWeights mWeights;
    /// A convolution's weights as addTopBits reads them, which is how a matmul's already lie.
    std::vector<int8_t> mWeightRows;
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<PrimitiveTactic<QuantizedKernel>>("onednn.quantizedConv", ops::QuantizedConv::op(), "cpu");
    registry.addTactic<PrimitiveTactic<QuantizedKernel>>("onednn.quantizedMatmul", ops::QuantizedMatMul::op(), "cpu");
}

} // namespace kiln::onednn
