#include "core/builder/calibration/moments.h"

#include "core/builder/calibration/calibration.h"
#include "core/builder/rewrite_driver.h"
#include "core/graph/copy.h"

namespace kiln::core {
namespace {

/// The sums of one pass over the data. The device holds them twice.
constexpr int64_t kFloatsOfAPass = int64_t{1} << 29;

/// 0 for an input that has no moments.
int64_t depthOf(NodeInfo const& node) {
    Value const input = node.inputs.empty() ? nullptr : node.inputs[0];
    return input && isFloat(input.type()) && input.rank() > 0 && input.dim(-1).isConstant() ? toInt(input.dim(-1)) : 0;
}

} // namespace

Span<float> Moments::ofInput(NodeInfo const& node, VErrorSink& error) noexcept {
    return guard(error, [&]() -> Span<float> {
        int64_t const depth = depthOf(node);
        if (depth == 0) {
            return {};
        }
        if (!mGraph) {
            prepare();
        }
        std::string const name = node.inputs[0]->name;
        if (!mStates.contains(name)) {
            measureFrom(node);
        }
        mAnswer = mStates.contains(name) ? mProbe->read<float>(mStates.at(name)) : std::vector<float>();
        if (!std::ranges::all_of(mAnswer, [](float sum) { return std::isfinite(sum); })) {
            fail("the calibration data makes the tensor '", name, "' NaN, infinite or too large to square");
        }
        return std::ssize(mAnswer) == depth * depth ? Span<float>(mAnswer) : Span<float>();
    });
}

void Moments::prepare() {
    if (mBench.request.calibration == nullptr || !mBench.request.calibration->hasData()) {
        fail("it needs calibration data, and none is given");
    }
    if (!mBench.target.traits().canRun) {
        fail("calibration data cannot be run on a device that only compiles");
    }
    mGraph = mMerged();
    applyRewrites(*mGraph, mBench.target, Phase::kCalibrate, kLearnPhase);
    nameTensorsUniquely(*mGraph);
    nameTensorsUniquely(mAsking);
}

void Moments::measureFrom(NodeInfo const& asker) {
    std::unique_ptr<GraphImpl> graph = copyGraph(*mGraph);
    std::vector<NodeImpl*> nodes = graph->runningOrder();
    std::erase_if(nodes,
                  [&](NodeImpl const* node) { return std::strcmp(node->op, asker.op) != 0 || depthOf(*node) == 0; });
    auto const first = std::ranges::find_if(
        nodes, [&](NodeImpl const* node) { return std::strcmp(node->inputs[0]->name, asker.inputs[0]->name) == 0; });
    if (first == nodes.end()) {
        return;
    }
    mStates.clear();
    mProbe.emplace(mBench, std::move(graph));
    int64_t floats = 0;
    for (auto node = first; node != nodes.end() && floats < kFloatsOfAPass; ++node) {
        if (ValueInfo const* const input = (*node)->inputs[0]; !mStates.contains(input->name)) {
            int64_t const length = depthOf(**node) * depthOf(**node);
            mStates[input->name] = mProbe->watch(kMomentsOp, {input, mProbe->weight()}, Type::kFloat32, length);
            floats += length;
        }
    }
    mProbe->build("fp32");
    size_t done = 0;
    while (mProbe->run(done) > 0) {
        ++done;
        mBench.target.environment().progress("calibrating", done,
                                             std::max(mBench.request.calibration->batchCount(), done));
    }
    if (done == 0) {
        fail("the calibration data holds no sample");
    }
}

} // namespace kiln::core
