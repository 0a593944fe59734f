#include "tools/onnxruntime/fused_node.h"

#include "tools/onnxruntime/piece.h"
#include "tools/onnxruntime/values.h"

#include <kiln/sdk/runner.h>

namespace kiln::ort {
namespace {

constexpr size_t kOtherEngines = 8;

/// The engine is not for these inputs, and nothing has run.
struct Misfit : Error {
    using Error::Error;
};

} // namespace

/// An engine with its idle runners.
class FusedNode::Variant {
public:
    /// The engine is only right for the values of `bound`.
    Variant(FusedNode const& node, Owned<VEngine> engine, Arrays bound = {})
        : mNode(node), mEngine(std::move(engine)), mBound(std::move(bound)) {}

    void run(Inputs const& inputs, KernelContext* context) {
        std::unique_ptr<Runner, std::function<void(Runner*)>> const runner(takeRunner(), [this](Runner* used) {
            std::scoped_lock const lock(mMutex);
            mIdle.emplace_back(used);
        });
        try {
            setInputs(*runner, inputs);
        } catch (Error const& error) {
            throw Misfit(error.what());
        }
        infer(*runner, context);
    }

private:
    Runner* takeRunner() {
        std::scoped_lock const lock(mMutex);
        if (mIdle.empty()) {
            mIdle.push_back(std::make_unique<Runner>(*mEngine));
            if (mNode.mMemory != nullptr) {
                mIdle.back()->useStream(nullptr);
            }
        }
        Runner* const runner = mIdle.back().release();
        mIdle.pop_back();
        return runner;
    }

    void setInputs(Runner& runner, Inputs const& inputs) const {
        for (auto const& [name, value] : mBound) {
            if (mNode.onHost(inputs.at(name)).bytes != value.bytes) {
                fail("input '", name, "' has other values");
            }
        }
        size_t binding = 0;
        for (; mEngine->binding(binding, 0)->isInput; ++binding) {
            BindingInfo const& input = *mEngine->binding(binding, 0);
            TensorView const& tensor = inputs.at(input.name);
            input.isShapeInput ? runner.copyInput(binding, mNode.onHost(tensor)) : runner.setInput(binding, tensor);
        }
        runner.outputShape(binding); // Fails for shapes that the engine does not take.
    }

    void infer(Runner& runner, KernelContext* context) const {
        auto const makeOutput = [&](size_t binding, Lengths const& shape) {
            size_t const number = mNode.mOutputNumbers.at(mEngine->binding(binding, 0)->name);
            return viewOf(get<Value*>(kernelContextGetOutput, context, number, shape.data(), shape.size()));
        };
        // Those whose shape depends on data are made after the run.
        std::vector<size_t> late;
        for (size_t binding = inputCountOf(*mEngine); binding < mEngine->bindingCount(); ++binding) {
            if (mEngine->binding(binding, runner.profile())->dependsOnData) {
                runner.resetOutput(late.emplace_back(binding));
            } else {
                runner.setOutput(binding, makeOutput(binding, runner.outputShape(binding)));
            }
        }
        runner.enqueue();
        for (size_t const binding : late) {
            runner.copyOutput(binding, makeOutput(binding, runner.outputView(binding).shape()));
        }
        runner.synchronize();
    }

    FusedNode const& mNode;
    Owned<VEngine> mEngine;
    Arrays mBound;
    std::mutex mMutex;
    std::vector<std::unique_ptr<Runner>> mIdle;
};

FusedNode::FusedNode(Graph const* graph, Node const* fused, Workshop& workshop, DeviceMemory* memory)
    : mWorkshop(workshop), mMemory(memory) {
    ValueInfos outputs = nodeOutputs(fused);
    for (size_t number = 0; number < outputs.size(); ++number) {
        mOutputNumbers[nameOf(outputs[number])] = number;
    }
    std::ranges::sort(outputs, {}, nameOf); // Their order is part of the cached plan's name.
    Piece const piece(graph, graphNodes(graph), outputs);
    ValueInfos const given = nodeInputs(fused);
    Ranks ranks;
    for (ValueInfo const* input : piece.inputs) {
        auto const place = std::ranges::find(given, nameOf(input), nameOf);
        if (place == given.end()) {
            fail("ONNX Runtime does not pass '", nameOf(input), "' to the nodes that read it");
        }
        mInputNumbers[nameOf(input)] = place - given.begin();
        ranks.push_back(shapeOf(tensorInfoOf(input)).size());
    }
    mInputs = piece.inputNames();
    mModel = piece.model();
    if (piece.hasRanks()) {
        variantFor(ranks);
    }

    createState = [](NodeComputeInfo* self, ComputeContext* /*context*/, void** state) -> Status* {
        *state = self;
        return nullptr;
    };
    compute = [](NodeComputeInfo* self, void* /*state*/, KernelContext* context) {
        return statusOf([&] { static_cast<FusedNode*>(self)->run(context); });
    };
    releaseState = [](NodeComputeInfo* /*self*/, void* /*state*/) {};
}

void FusedNode::run(KernelContext* context) {
    if (mMemory != nullptr && get<void*>(kernelContextGetGpuComputeStream, context) != nullptr) {
        fail("another execution provider queues work on the same GPU; keep Kiln's tensors on the host, with "
             "device_tensors=False");
    }
    Inputs inputs;
    Ranks ranks;
    for (std::string const& name : mInputs) {
        inputs[name] = viewOf(get<Value const*>(kernelContextGetInput, context, mInputNumbers.at(name)));
        ranks.push_back(inputs[name].shape().size());
    }
    std::string refusal;
    try {
        variantFor(ranks).run(inputs, context);
        return;
    } catch (Misfit const& misfit) {
        refusal = misfit.what();
    }
    std::unique_lock lock(mMutex);
    std::deque const others = mOthers;
    lock.unlock();
    for (std::shared_ptr<Variant> const& other : others) {
        try {
            other->run(inputs, context);
            return;
        } catch (Misfit const&) {
            continue;
        }
    }
    buildFor(inputs, refusal)->run(inputs, context);
}

FusedNode::Variant& FusedNode::variantFor(Ranks const& ranks) {
    std::scoped_lock const lock(mMutex);
    auto& [variant, refusal] = mDeclared[ranks];
    if (!variant && refusal.empty()) {
        std::string const bytes = withRanks(mModel, ranks);
        driver::Model model = mWorkshop.optionsFor(mInputs);
        model.bytes = bytes;
        try {
            variant = std::make_shared<Variant>(*this, mWorkshop.engineFor(model));
        } catch (Error const& error) {
            refusal = error.what();
        }
    }
    if (!variant) {
        throw Misfit(refusal); // With the lengths known, it may yet be built.
    }
    return *variant;
}

std::shared_ptr<FusedNode::Variant> FusedNode::buildFor(Inputs const& inputs, std::string const& refusal) {
    std::string const shapeless = withoutShapes(mModel);
    driver::Model model = mWorkshop.optionsFor({});
    model.bytes = shapeless;
    for (auto const& [name, tensor] : inputs) {
        model.inputs[name] = onHost(tensor);
    }
    driver::ParsedModel parsed = parse(mWorkshop.bench(), model);
    Arrays bound;
    for (std::string const& name : parsed.boundInputs) {
        bound[name] = model.inputs.at(name);
    }
    auto variant = std::make_shared<Variant>(*this, buildEngine(mWorkshop.bench(), model, std::move(parsed)), bound);
    std::scoped_lock const lock(mMutex);
    if (mOthers.empty()) {
        mWorkshop.bench().log(Severity::kWarning,
                              "kiln builds an engine for each set of shapes that was not declared: " + refusal);
    }
    mOthers.push_front(variant);
    mOthers.resize(std::min(mOthers.size(), kOtherEngines));
    return variant;
}

Array FusedNode::onHost(TensorView const& tensor) const {
    return tensor.place() == Place::kHost ? Array::copyOf(tensor.type(), tensor.shape().toInts(), tensor.data())
                                          : mMemory->download(tensor);
}

} // namespace kiln::ort
