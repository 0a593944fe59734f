#include "core/builder/calibration/probe.h"

#include "core/builder/builder.h"
#include "core/runtime/engine.h"

namespace kiln::core {

Probe::Probe(Bench const& bench, std::unique_ptr<GraphImpl> graph)
    : mBench(bench), mGraph(std::move(graph)), mValues(mGraph->computedValues()), mInputCount(mGraph->inputs().size()),
      mWeight(&mGraph->makeInput("calibration weight", Type::kInt64, {})), mInputs(mInputCount + 1) {
    std::ranges::transform(mGraph->outputs(), std::back_inserter(mOutputs), &GraphOutput::value);
    mGraph->clearOutputs();
}

size_t Probe::watch(char const* op, std::vector<ValueInfo const*> inputs, Type type, int64_t length,
                    std::vector<OwnedAttribute> attributes) {
    std::string const name = text("calibration state ", mStates.size());
    inputs.push_back(&mGraph->makeInput(name, type, Shape{length}));
    NodeImpl const& node = mGraph->makeNode(op, text(op, " of ", inputs[0]->name), inputs, std::move(attributes));
    mGraph->makeOutput(node.outputs[0], name + " next");
    size_t const bytes = static_cast<size_t>(length) * sizeOf(type);
    mStates.push_back(
        {bytes, allocateBlock(mBench.target.memory(), bytes), allocateBlock(mBench.target.memory(), bytes)});
    return mStates.size() - 1;
}

void Probe::build(std::string const& precision) {
    Settings settings = settingsOf(mBench.request.settings);
    settings["precision"] = precision;
    settings["backend"] = mBench.target.backend();
    settings["tf32"] = "false";
    settings["effort"] = "0";
    std::vector<Setting> const view = viewOf(settings);
    StringSink plan;
    buildUncalibratedPlan(mBench.platform, *mGraph,
                          {.size = sizeof(BuildRequest),
                           .settings = view,
                           .profiles = {&mBench.profile, 1},
                           .memory = mBench.request.memory},
                          plan);
    mEngine = loadEngine(mBench.platform, {sizeof(LoadRequest), view, mBench.request.memory, nullptr, plan.bytes});
    Checked checked;
    mContext.reset(checked(mEngine->createContext(true, checked)));
    for (State const& state : mStates) {
        std::vector<char> const zeros(state.bytes);
        checked(mContext->queue()->copy(state.now.get(), zeros.data(), state.bytes, Direction::kToDevice, checked));
    }
    for (size_t binding = 0; binding < mInputCount; ++binding) {
        if (BindingInfo const& info = *mEngine->binding(binding, 0); info.isShapeInput) {
            std::vector<char>& values = mShapeInputs.emplace_back((info.opt.size() + 1) * sizeOf(info.type));
            for (size_t index = 0; index < info.opt.size(); ++index) {
                storeElement(values.data(), info.type, static_cast<int64_t>(index), info.opt[index]);
            }
            bind(binding, values.data());
        }
    }
}

void Probe::bind(size_t binding, void const* address) const {
    Checked checked;
    checked(mContext->setAddress(binding, const_cast<void*>(address), checked));
}

void Probe::upload(size_t binding, void const* data, size_t bytes, Direction direction) {
    mInputs[binding] = allocateBlock(mBench.target.memory(), bytes);
    Checked checked;
    checked(bytes == 0 || mContext->queue()->copy(mInputs[binding].get(), data, bytes, direction, checked));
    bind(binding, mInputs[binding].get());
}

void Probe::download(void* to, void const* from, size_t bytes) const {
    Checked checked;
    checked(mContext->queue()->copy(to, from, bytes, Direction::kToHost, checked));
    checked(mContext->queue()->synchronize(checked));
}

void Probe::feed(size_t binding, BatchInput const& input, size_t batch) {
    try {
        Checked checked;
        checked(mContext->setInputShape(binding, input.shape, checked));
    } catch (Error const& error) {
        fail("calibration batch ", batch + 1, ": ", error.what());
    }
    size_t const bytes = bytesOf(linearShape(input.type, input.shape));
    if (input.data == nullptr && bytes > 0) {
        fail("calibration batch ", batch + 1, " has no data for the input '", input.name, "'");
    }
    upload(binding, input.data, bytes, input.isOnDevice ? Direction::kWithinDevice : Direction::kToDevice);
}

int64_t Probe::run(size_t index) {
    std::vector<size_t> bindings;
    std::vector<BatchInput> inputs;
    for (size_t binding = 0; binding < mInputCount; ++binding) {
        if (BindingInfo const& info = *mEngine->binding(binding, 0); !info.isShapeInput) {
            bindings.push_back(binding);
            inputs.push_back({info.name, info.type, info.opt, nullptr, false});
        }
    }
    Checked checked;
    int64_t const weight = checked(mBench.request.calibration->readBatch(index, inputs.data(), inputs.size(), checked));
    if (weight <= 0) {
        return 0;
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
        feed(bindings[input], inputs[input], index);
    }
    upload(mInputCount, &weight, sizeof weight, Direction::kToDevice);
    for (size_t state = 0; state < mStates.size(); ++state) {
        bind(mInputCount + 1 + state, mStates[state].now.get());
        bind(mInputCount + 1 + mStates.size() + state, mStates[state].next.get());
        std::swap(mStates[state].now, mStates[state].next);
    }
    checked(mContext->enqueue(mContext->queue()->ownStream(), checked));
    checked(mContext->queue()->synchronize(checked));
    return weight;
}

} // namespace kiln::core
