#include "tools/conformance/runner.h"

#include "tools/conformance/guarded_memory.h"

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

/// The memory of one input or output, kept while its size stays so that recorded launches are replayed.
struct Binding final : VOutputAllocator {
    GuardedMemory* memory = nullptr;
    HostTensor tensor;
    DeviceBlock block;

    void* prepare(Span<int64_t> shape) {
        size_t const bytes = bytesOf(linearShape(tensor.type, shape));
        if (block != nullptr && bytes == tensor.bytes.size()) {
            memory->poison(block.get());
        } else {
            block = allocateBlock(*memory, bytes);
        }
        tensor.shape.assign(shape.begin(), shape.end());
        tensor.bytes.resize(bytes);
        return block.get();
    }

    void* allocate(size_t /*binding*/, Span<int64_t> shape, size_t /*bytes*/) noexcept override {
        Checked reportedAsNull;
        return guard(reportedAsNull, [&] { return prepare(shape); });
    }
};

} // namespace

struct Runner::State {
    GuardedMemory memory;
    Owned<VEngine> engine;
    DeviceBlock arena;
    std::vector<Binding> bindings;
    Owned<VContext> context;
    Checked checked;

    State(Host const& host, Span<char> plan, Settings const& settings)
        : memory(host.device(settings)), engine(host.load(plan, settings, &memory)),
          arena(allocateBlock(memory, engine->memoryBytes())), bindings(engine->bindingCount()) {
        context.reset(checked(engine->createContext(false, checked)));
        context->setMemory(arena.get());
        for (size_t index = 0; index < bindings.size(); ++index) {
            bindings[index].memory = &memory;
            bindings[index].tensor.type = info(index).type;
        }
    }

    BindingInfo const& info(size_t index) const { return *engine->binding(index, 0); }

    void copy(void* to, void const* from, size_t bytes, Direction direction) {
        checked(bytes == 0 || context->queue()->copy(to, from, bytes, direction, checked));
    }

    void bindInput(size_t index, Tensors const& inputs) {
        auto const given = inputs.find(info(index).name);
        if (given == inputs.end() || given->second.type != info(index).type) {
            fail("the test gives no ", info(index).type, " tensor for the input '", info(index).name, "'");
        }
        Binding& binding = bindings[index];
        void* const block = binding.prepare(given->second.shape);
        binding.tensor = given->second;
        copy(block, binding.tensor.bytes.data(), binding.tensor.bytes.size(), Direction::kToDevice);
        checked(context->setInputShape(index, binding.tensor.shape, checked));
        checked(context->setAddress(index, info(index).isShapeInput ? binding.tensor.bytes.data() : block, checked));
    }

    void bindOutput(size_t index) {
        if (info(index).dependsOnData) {
            context->setOutputAllocator(index, &bindings[index]);
        } else {
            checked(context->setAddress(index, bindings[index].prepare(context->shape(index)), checked));
        }
    }

    HostTensor const& download(size_t index) {
        HostTensor& tensor = bindings[index].tensor;
        copy(tensor.bytes.data(), bindings[index].block.get(), tensor.bytes.size(), Direction::kToHost);
        return tensor;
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
VContext& Runner::context() const { return *mState->context; }

Tensors Runner::run(Tensors const& inputs) {
    State& state = *mState;
    Checked& checked = state.checked;
    size_t inputCount = 0;
    for (; inputCount < state.bindings.size() && state.info(inputCount).isInput; ++inputCount) {
        state.bindInput(inputCount, inputs);
    }
    checked(state.context->inferShapes(checked));
    for (size_t index = inputCount; index < state.bindings.size(); ++index) {
        state.bindOutput(index);
    }
    state.memory.poison(state.arena.get());
    VQueue& queue = *state.context->queue();
    checked(state.context->enqueue(queue.stream(), checked));
    checked(queue.synchronize(checked));
    state.memory.check();
    Tensors outputs;
    for (size_t index = 0; index < state.bindings.size(); ++index) {
        std::string const name = state.info(index).name;
        if (index >= inputCount) {
            outputs[name] = state.download(index);
        } else if (state.download(index).bytes != inputs.at(name).bytes) {
            fail("the run changed its input '", name, "'");
        }
    }
    return outputs;
}

Tensors run(Graph const& graph, Tensors const& inputs, Settings const& settings) {
    return Runner(graph, {settings, {profileOf(graph, inputs)}}).run(inputs);
}

} // namespace kiln::test
