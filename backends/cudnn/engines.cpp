#include "backends/cudnn/engines.h"

#include "backends/cuda/owner.h"

#include <list>
#include <unordered_map>

namespace kiln::cudnn {
namespace {

constexpr size_t kMostSuggestions = 64;

/// A context's handle, and the plans that it made last.
class Library {
public:
    Library() {
        cudnnHandle_t created = nullptr;
        check(cudnnCreate(&created), "start");
        mHandle.reset(created);
    }

    cudnnHandle_t handle() const { return mHandle.get(); }

    std::optional<Found> recall(std::string const& question, std::function<std::optional<Found>()> const& search) {
        if (auto const known = mPlaces.find(question); known != mPlaces.end()) {
            mAnswers.splice(mAnswers.begin(), mAnswers, known->second);
            return mAnswers.front().second;
        }
        mAnswers.emplace_front(question, search());
        mPlaces[question] = mAnswers.begin();
        if (mAnswers.size() * kPlanBytes > kMostBytes) {
            mPlaces.erase(mAnswers.back().first);
            mAnswers.pop_back();
        }
        return mAnswers.front().second;
    }

private:
    /// Of the host's memory. A plan is opaque, so it counts as much as the largest that were measured.
    static constexpr size_t kPlanBytes = size_t{150} << 10;
    static constexpr size_t kMostBytes = size_t{64} << 20;

    using Answers = std::list<std::pair<std::string, std::optional<Found>>>;

    cuda::Owner<cudnnHandle_t, cudnnDestroy> mHandle;
    /// The most recently used comes first.
    Answers mAnswers;
    std::unordered_map<std::string, Answers::iterator> mPlaces;
};

Library& libraryOf(Site site) { return site.state<Library>("cudnn.library"); }

bool spoilsResult(cudnnBackendNumericalNote_t note, vendor::Arithmetic arithmetic) {
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return arithmetic.type == Type::kFloat32 && !arithmetic.usesTf32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    // These mix the inputs of a whole tile.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: return true;
    default: return false;
    }
}

bool rulesOut(cudnnBackendBehaviorNote_t note) {
#if CUDNN_VERSION >= 91500
    // It picks an algorithm for each shape, which no probe has seen.
    if (note == CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY) {
        return true;
    }
#endif
    // It would compile at every load and for every new shape.
    return note == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
}

/// By what cuDNN itself says of the engine.
bool isAcceptable(Descriptor const& engine, vendor::Arithmetic arithmetic) {
    auto const numerics = engine.get<cudnnBackendNumericalNote_t>(
        CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    auto const behaviours = engine.get<cudnnBackendBehaviorNote_t>(
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    return std::ranges::none_of(numerics, [&](auto note) { return spoilsResult(note, arithmetic); }) &&
           std::ranges::none_of(behaviours, rulesOut);
}

std::vector<Descriptor> suggestions(Descriptor const& graph, cudnnBackendHeurMode_t mode) {
    Descriptor const heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!heuristic.tryFinalize()) {
        return {};
    }
    return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostSuggestions);
}

/// The optimum may be empty, or a wild guess at a size that depends on data.
bool hasUsableSize(Convolution const& convolution) {
    auto const isUsable = [](Ints const& dims) {
        return std::ranges::min(dims) > 0 && toInt(volume(toShape(dims))) <= INT32_MAX;
    };
    return isUsable(convolution.input) && isUsable(convolution.output) && std::ranges::min(convolution.pads) >= 0;
}

} // namespace

Engines::Engines(Task const& task, vendor::Variant const& variant)
    : mVerdicts(*task.environment, text("cuDNN ", cudnnGetVersion()), task.device->traits().identity),
      mRank(variant.rank()), mScratchBytes(variant.scratchBytes()) {}

std::optional<ExecutionPlan> Engines::find(Convolution const& convolution, Convolution const& optimum,
                                           Site site) const {
    auto const found = recall(convolution, optimum, site, mScratchBytes);
    return found ? std::optional(found->plan) : std::nullopt;
}

ExecutionPlan Engines::require(Convolution const& convolution, Convolution const& optimum, Site site) const {
    for (size_t const limit : {mScratchBytes, SIZE_MAX}) {
        if (auto const found = recall(convolution, optimum, site, limit)) {
            return found->plan;
        }
    }
    fail("cuDNN has no engine that is right for a ", convolution.arithmetic.type, " input of shape ", convolution.input,
         " with weights of shape ", convolution.weights, "; build with disable-plugins = \"cudnn\"");
}

std::optional<Found> Engines::recall(Convolution const& convolution, Convolution const& optimum, Site site,
                                     size_t scratchBytes) const {
    std::string const shapes = convolution.description();
    std::string const usualShapes = optimum.description();
    Library& library = libraryOf(site);
    return library.recall(text(shapes, usualShapes, " ", mRank, " ", scratchBytes), [&]() -> std::optional<Found> {
        if (shapes == usualShapes) {
            return search(convolution, site, mRank, scratchBytes);
        }
        // Asking cuDNN for suggestions takes several times as long as this.
        auto const usual = hasUsableSize(optimum) ? recall(optimum, optimum, site, scratchBytes) : std::nullopt;
        auto const plan = usual ? usual->recipe.planFor(convolution, library.handle()) : std::nullopt;
        if (plan && plan->scratchBytes() <= scratchBytes &&
            usual->recipe.isRight(*plan, convolution, mVerdicts, site.queue().ownStream())) {
            return Found{usual->recipe, *plan};
        }
        return search(convolution, site, 0, scratchBytes);
    });
}

std::optional<Found> Engines::search(Convolution const& convolution, Site site, size_t rank,
                                     size_t scratchBytes) const {
    cudnnHandle_t library = libraryOf(site).handle();
    auto const graph = graphOf(convolution, library);
    if (!graph) {
        return {};
    }
    for (cudnnBackendHeurMode_t const mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        std::optional<Found> last;
        size_t count = 0;
        for (Descriptor const& configuration : suggestions(*graph, mode)) {
            Descriptor const engine =
                configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
            auto const plan = isAcceptable(engine, convolution.arithmetic)
                                  ? ExecutionPlan::of(configuration, convolution.epilogue, library)
                                  : std::nullopt;
            if (!plan || plan->scratchBytes() > scratchBytes) {
                continue;
            }
            Recipe const recipe(engine, configuration);
            if (recipe.isRight(*plan, convolution, mVerdicts, site.queue().ownStream())) {
                last = {recipe, *plan};
                if (count++ == rank) {
                    break;
                }
            }
        }
        if (last) {
            return last;
        }
    }
    return {};
}

} // namespace kiln::cudnn
