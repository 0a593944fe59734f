#include "tools/conformance/runner.h"

#include "tools/conformance/guarded_memory.h"

#include <kiln/sdk/runner.h>

#include <deque>

namespace kiln::test {
namespace {

Settings withDefaults(Settings settings) {
    settings.emplace("backend", "cpu");
    settings.emplace("effort", "0");
    return settings;
}

std::string buildPlan(Host const& host, Graph const& graph, BuildOptions options) {
    options.settings = withDefaults(std::move(options.settings));
    return host.build(graph.raw(), options);
}

/// The memory of one input or output, exactly as large as it. It is kept while that size stays, so that recorded
/// launches are replayed.
struct GuardedBlock final : VOutputAllocator {
    explicit GuardedBlock(GuardedMemory& source) : memory(source) {}

    void* prepare(size_t wanted) {
        if (block != nullptr && wanted == bytes) {
            memory.poison(block.get());
        } else {
            block = allocateBlock(memory, wanted);
            bytes = wanted;
        }
        return block.get();
    }

    void* allocate(size_t /*binding*/, Span<int64_t> /*shape*/, size_t wanted) noexcept override {
        Checked reportedAsNull;
        return guard(reportedAsNull, [&] { return prepare(wanted); });
    }

    GuardedMemory& memory;
    DeviceBlock block;
    size_t bytes = 0;
};

Owned<VContext> contextWith(VEngine const& engine, void* arena) {
    Checked checked;
    Owned<VContext> context(checked(engine.createContext(false, checked)));
    context->setMemory(arena);
    return context;
}

} // namespace

struct Runner::State {
    GuardedMemory memory;
    Owned<VEngine> engine;
    DeviceBlock arena;
    std::deque<GuardedBlock> blocks;
    kiln::Runner runner;

    State(Host const& host, Span<char> plan, Settings const& settings)
        : memory(host.device(settings)), engine(host.load(plan, settings, &memory)),
          arena(allocateBlock(memory, engine->memoryBytes())),
          runner(*engine, &memory, contextWith(*engine, arena.get())) {
        for (size_t index = 0; index < engine->bindingCount(); ++index) {
            blocks.emplace_back(memory);
            if (!info(index).isInput) {
                runner.setOutput(index, blocks.back());
            }
        }
    }

    BindingInfo const& info(size_t index) const { return *engine->binding(index, 0); }

    void copy(void* to, void const* from, size_t bytes, Direction direction) const {
        Checked checked;
        checked(bytes == 0 || runner.context().queue()->copy(to, from, bytes, direction, checked));
    }

    void setInput(size_t index, Tensors const& inputs) {
        auto const given = inputs.find(info(index).name);
        if (given == inputs.end()) {
            fail("the test gives no tensor for the input '", info(index).name, "'");
        }
        HostTensor const& tensor = given->second;
        if (info(index).isShapeInput) {
            runner.copyInput(index, {tensor.type, tensor.bytes.data(), tensor.shape});
        } else {
            void* const block = blocks[index].prepare(tensor.bytes.size());
            copy(block, tensor.bytes.data(), tensor.bytes.size(), Direction::kToDevice);
            runner.setInput(index, {tensor.type, block, tensor.shape, runner.place()});
        }
    }

    void checkUnchanged(size_t index, Tensors const& inputs) const {
        std::vector<char> found(blocks[index].bytes);
        copy(found.data(), blocks[index].block.get(), found.size(), Direction::kToHost);
        if (!info(index).isShapeInput && found != inputs.at(info(index).name).bytes) {
            fail("the run changed its input '", info(index).name, "'");
        }
    }
};

Host const& sharedHost() {
    // Never destroyed: at exit a device's driver may be gone already.
    static Host const& kHost = *new Host;
    return kHost;
}

std::string whyUnavailable(std::string const& backend) {
    try {
        return sharedHost().device({{"backend", backend}}).traits().canRun ? "" : "its device only compiles";
    } catch (Error const& error) {
        return error.what();
    }
}

Value constantOf(Graph const& graph, HostTensor const& tensor) {
    return graph.constant(tensor.type, toShape(tensor.shape), tensor.bytes);
}

Tensors randomInputs(Graph const& graph, uint64_t seed, int64_t symbolLength) {
    Tensors inputs;
    for (Value const input : graph.raw().inputs()) {
        Ints shape;
        for (Dim const length : input.shape()) {
            shape.push_back(length.isConstant() ? length.value : symbolLength);
        }
        inputs[input.name()] =
            randomTensor(input.type(), shape, seed * 1000 + inputs.size(), isFloat(input.type()) ? -1 : 0, 1);
    }
    return inputs;
}

ShapeRanges profileOf(Graph const& graph, Tensors const& inputs) {
    ShapeRanges profile;
    for (Value const input : graph.raw().inputs()) {
        if (auto const given = inputs.find(input.name()); given != inputs.end()) {
            Ints const exact = input.hasElements() ? given->second.integers() : given->second.shape;
            profile[input.name()] = {exact, exact, exact};
        }
    }
    return profile;
}

Runner::Runner(Graph const& graph, BuildOptions const& options, Host const& host)
    : Runner(buildPlan(host, graph, options), options.settings, host) {}

Runner::Runner(Span<char> plan, Settings settings, Host const& host)
    : mState(std::make_unique<State>(host, plan, withDefaults(std::move(settings)))) {}

Runner::~Runner() = default;

VEngine& Runner::engine() const { return *mState->engine; }
VContext& Runner::context() const { return mState->runner.context(); }

Tensors Runner::run(Tensors const& inputs) {
    State& state = *mState;
    size_t const inputCount = inputCountOf(*state.engine);
    for (size_t index = 0; index < inputCount; ++index) {
        state.setInput(index, inputs);
    }
    state.memory.poison(state.arena.get());
    state.runner.enqueue();
    Tensors outputs;
    for (auto& [name, array] : state.runner.outputs()) {
        outputs[name] = {array.type, std::move(array.shape), std::move(array.bytes)};
    }
    state.memory.check();
    for (size_t index = 0; index < inputCount; ++index) {
        state.checkUnchanged(index, inputs);
    }
    return outputs;
}

Tensors run(Graph const& graph, Tensors const& inputs, Settings const& settings) {
    return Runner(graph, {settings, {profileOf(graph, inputs)}}).run(inputs);
}

} // namespace kiln::test
