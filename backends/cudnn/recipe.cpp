#include "backends/cudnn/recipe.h"

namespace kiln::cudnn {
namespace {

vendor::Launch launchOf(ExecutionPlan const& plan, void* idle) {
    return [plan, idle](vendor::Addresses const& addresses, cudaStream_t stream) {
        Checked checked;
        bool const launched = guard(checked, [&] { return plan.launch(addresses, stream), true; });
        // The handle outlives the probe's stream.
        check(cudnnSetStream(plan.library(), static_cast<cudaStream_t>(idle)), "take the stream");
        checked(launched);
    };
}

/// The number of splits depends on the shapes, and no name tells it. It matters where they leave a tail.
bool splitsRaggedSums(std::string kernels, Convolution const& convolution) {
    std::ranges::transform(kernels, kernels.begin(), [](unsigned char letter) { return std::tolower(letter); });
    int64_t const depth = toInt(volume(toShape(convolution.weights))) / convolution.output[1];
    return kernels.find("splitk") != std::string::npos && depth % 64 != 0;
}

int64_t elementsOf(Convolution const& convolution) { return toInt(volume(toShape(convolution.output))); }

} // namespace

Recipe::Recipe(Descriptor const& engine, Descriptor const& configuration)
    : mEngine(engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64).at(0)) {
    for (Descriptor const& knob : configuration.parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                      CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
        mKnobs[knob.get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE).at(0)] =
            knob.get<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64).at(0);
    }
}

std::string Recipe::name() const {
    std::string name = text("engine ", mEngine);
    for (auto const& [knob, value] : mKnobs) {
        name += text(" ", static_cast<int>(knob), "=", value);
    }
    return name;
}

std::optional<ExecutionPlan> Recipe::planFor(Convolution const& convolution, cudnnHandle_t library) const {
    auto const graph = graphOf(convolution, library);
    Descriptor const engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    if (!graph || !engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, *graph)
                       .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, Ints{mEngine})
                       .tryFinalize()) {
        return {};
    }
    std::vector<Descriptor> knobs;
    for (auto const& [knob, value] : mKnobs) {
        knobs.push_back(Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, knob)
                            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, Ints{value})
                            .finalize());
    }
    Descriptor const configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (!knobs.empty()) {
        configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
    }
    return configuration.tryFinalize() ? ExecutionPlan::of(configuration, convolution.epilogue, library) : std::nullopt;
}

bool Recipe::isRight(ExecutionPlan const& plan, Convolution const& convolution, vendor::Verdicts const& verdicts,
                     void* idle) const {
    // An engine picks its kernels by the shapes, and one may be right where another is wrong.
    std::string const kernels = vendor::kernelsOf(launchOf(plan, idle));
    bool const dependsOnShapes = kernels.empty() || splitsRaggedSums(kernels, convolution);
    Convolution specimen = dependsOnShapes ? convolution : convolution.specimen();
    return verdicts.passes(text(name(), ", ", specimen.description(), ", by ", kernels), [&] {
        int64_t const limit = dependsOnShapes ? 0 : std::max(elementsOf(convolution), elementsOf(specimen) + 1);
        for (; elementsOf(specimen) < limit; specimen.input[0] *= 4, specimen.output[0] *= 4) {
            auto const small = planFor(specimen, plan.library());
            if (small && vendor::kernelsOf(launchOf(*small, idle)) == kernels) {
                return vendor::faultOnGpu(specimen.sums(), small->scratchBytes(), launchOf(*small, idle));
            }
        }
        return vendor::faultOnGpu(convolution.sums(), plan.scratchBytes(), launchOf(plan, idle));
    });
}

} // namespace kiln::cudnn
