#include "core/builder/calibration/probe.h"

#include "core/builder/builder.h"
#include "core/runtime/engine.h"

namespace kiln::core {

Probe::Probe(Bench const& bench, std::unique_ptr<GraphImpl> graph)
    : mBench(bench), mGraph(std::move(graph)), mValues(mGraph->computedValues()), mInputCount(mGraph->inputs().size()),
      mWeight(&mGraph->makeInput("calibration weight", Type::kInt64, {})) {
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
    mStates.push_back({type, length, bytes, allocateBlock(mBench.target.memory(), bytes),
                       allocateBlock(mBench.target.memory(), bytes)});
    return mStates.size() - 1;
}

void Probe::build(std::string const& precision) {
    Settings settings = settingsOf(mBench.request.settings);
    settings["precision"] = precision;
    settings["backend"] = mBench.target.backend();
    settings["tf32"] = "false";
    settings["effort"] = "0";
    settings["quantize.weights"] = "";
    std::vector<Setting> const view = viewOf(settings);
    StringSink plan;
    buildUncalibratedPlan(mBench.platform, *mGraph,
                          {.size = sizeof(BuildRequest),
                           .settings = view,
                           .profiles = {&mBench.profile, 1},
                           .memory = mBench.request.memory},
                          plan);
    mRunner.emplace(
        loadEngine(mBench.platform, {sizeof(LoadRequest), view, mBench.request.memory, nullptr, plan.bytes}),
        &mBench.target.memory());
    clearStates();
    for (size_t binding = 0; binding < mInputCount; ++binding) {
        if (BindingInfo const& info = *mRunner->engine().binding(binding, 0); info.isShapeInput) {
            mRunner->copyInput(binding, optimumValues(info));
        }
    }
}

void Probe::clearStates() {
    for (State const& state : mStates) {
        std::vector<char> const zeros(state.bytes);
        Checked checked;
        checked(mRunner->context().queue()->copy(state.now.get(), zeros.data(), state.bytes, Direction::kToDevice,
                                                 checked));
    }
}

void Probe::download(void* to, void const* from, size_t bytes) const {
    Checked checked;
    checked(mRunner->context().queue()->copy(to, from, bytes, Direction::kToHost, checked));
}

void Probe::feed(size_t binding, BatchInput const& input) {
    if (input.data == nullptr && byteCount(input.shape, 1) > 0) {
        fail("it has no data for the input '", input.name, "'");
    }
    mRunner->setInput(binding,
                      {input.type, input.data, input.shape, input.isOnDevice ? mRunner->place() : Place::kHost});
}

int64_t Probe::run(size_t index) {
    std::vector<size_t> bindings;
    std::vector<BatchInput> inputs;
    for (size_t binding = 0; binding < mInputCount; ++binding) {
        if (BindingInfo const& info = *mRunner->engine().binding(binding, 0); !info.isShapeInput) {
            bindings.push_back(binding);
            inputs.push_back({info.name, info.type, info.opt, nullptr, false});
        }
    }
    Checked checked;
    int64_t const weight = checked(mBench.request.calibration->readBatch(index, inputs.data(), inputs.size(), checked));
    if (weight <= 0) {
        return 0;
    }
    mRunner->setInput(mInputCount, {&weight, {}});
    for (size_t number = 0; number < mStates.size(); ++number) {
        State& state = mStates[number];
        mRunner->setInput(mInputCount + 1 + number, {state.type, state.now.get(), {state.length}, mRunner->place()});
        mRunner->setOutput(mInputCount + 1 + mStates.size() + number,
                           {state.type, state.next.get(), {state.length}, mRunner->place()});
        std::swap(state.now, state.next);
    }
    try {
        for (size_t input = 0; input < inputs.size(); ++input) {
            feed(bindings[input], inputs[input]);
        }
        mRunner->enqueue();
        mRunner->synchronize();
    } catch (Error const& error) {
        fail("calibration batch ", index + 1, ": ", error.what());
    }
    return weight;
}

} // namespace kiln::core
