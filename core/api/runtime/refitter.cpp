// A refit puts the new weights into the source graph that the plan keeps, and builds that again with the same
// tactics and no timing. So every rewrite applies as in a fresh build, whatever it folds together.
#include "core/api/builder/calibration.h"
#include "core/api/plugins/v2_ops.h"
#include "core/api/runtime/engine.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace kiln::api {
namespace {

using NewWeights = std::map<std::string, Weights>;

class SameChoices final : public VSelector {
public:
    explicit SameChoices(VEngine const& engine) {
        for (size_t profile = 0; profile < engine.profileCount(); ++profile) {
            for (ChosenStep const& step : stepsOf(engine, profile)) {
                mSteps[{static_cast<int32_t>(profile), step.name}] = step;
            }
        }
    }

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        ChosenStep const& step = mSteps[{point.profile, point.name}];
        auto const isSame = [&](Candidate const& candidate) {
            return step.tactic == candidate.tactic && step.variant == candidate.variant;
        };
        if (std::ranges::any_of(candidates, isSame)) {
            std::ranges::transform(candidates, allowed, isSame);
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& /*winner*/) noexcept override {}

private:
    std::map<std::pair<int32_t, std::string>, ChosenStep> mSteps;
};

void replaceConstants(Graph const& graph, NewWeights const& weights) {
    std::set<ValueInfo const*> used;
    for (GraphOutput const& output : graph.raw().outputs()) {
        used.insert(output.value);
    }
    for (Node const node : graph.nodes()) {
        used.insert(node.info()->inputs.begin(), node.info()->inputs.end());
        for (Attribute const& attribute : node.info()->attributes) {
            if (attribute.kind == AttributeKind::kGraph) {
                replaceConstants(*itemsOf<VGraph*>(attribute, attribute.kind)[0], weights);
            }
        }
    }
    for (Value const value : used) {
        auto const given = weights.find(value.name());
        if (given != weights.end() && value.isConstant() && value.count() == given->second.count) {
            graph.replace(value, graph.named(value.name()).constant(value.type(), value.shape(), given->second.values));
        }
    }
}

std::vector<ShapeRanges> profilesOf(VEngine const& engine) {
    std::vector<ShapeRanges> profiles(engine.profileCount());
    auto const copy = [](Span<int64_t> numbers) { return Ints(numbers.begin(), numbers.end()); };
    for (size_t profile = 0; profile < profiles.size(); ++profile) {
        for (size_t index = 0; engine.binding(index, profile)->isInput; ++index) {
            BindingInfo const& input = *engine.binding(index, profile);
            profiles[profile][input.name] = {copy(input.min), copy(input.opt), copy(input.max)};
        }
    }
    return profiles;
}

void refit(LoadedEngine& engine, NewWeights const& weights, int32_t threads) {
    VHost& host = engine.session().host().raw();
    EngineNotes notes = engine.notes();
    Checked checked;
    Owned<VGraph> const graph(checked(host.loadGraph(notes.sourceGraph, checked)));
    replaceConstants(*graph, weights);
    StringSink source;
    checked(host.saveGraph(*graph, source, checked));
    notes.sourceGraph = source.bytes;

    Plugins plugins;
    for (PluginNote const& note : notes.plugins) {
        plugins.push_back(note.type.empty() ? nullptr
                                            : deserializePlugin(engine.session().registry(), note, note.type.c_str()));
    }
    SameChoices choices(engine.core());
    BuildOptions options{notes.settings, profilesOf(engine.core()), &choices,
                         nullptr,        engine.memory(),           writeNotes(notes)};
    options.settings.insert({{"backend", engine.core().backend()}, {"timing", "false"}, {"threads", text(threads)}});
    CalibratorAdapter calibration(nullptr, calibratedRanges(engine.core()));
    options.calibration = &calibration;
    engine.replace(engine.session().build(*graph, options, plugins));
}

class RefitterImpl final : public Facade<IRefitter, apiv::VRefitter> {
public:
    RefitterImpl(ICudaEngine const& engine, ILogger& logger) : Facade(Reporter(&logger)), mLoaded(loadedOf(engine)) {
        if (!engine.isRefittable()) {
            fail("the engine was built without BuilderFlag::kREFIT");
        }
        mErrors.setRecorder(engine.getErrorRecorder());
    }

    bool setWeights(char const* layer, WeightsRole role, Weights weights) noexcept override {
        return mErrors.succeeds([&] {
            std::string const name = required(layer, "the layer's name");
            auto const matches = [&](WeightsNote const& note) {
                return note.layer == name && note.role == role && role != WeightsRole::kANY;
            };
            assign(matches, weights, text("of role ", static_cast<int>(role), " in layer '", name, "'"));
        });
    }
    bool setNamedWeights(char const* name, Weights weights) noexcept override {
        return mErrors.succeeds([&] {
            std::string const wanted = required(name, "the name");
            assign([&](WeightsNote const& note) { return note.name == wanted && !wanted.empty(); }, weights,
                   text("named '", wanted, "'"));
        });
    }
    int32_t getAll(int32_t capacity, char const** layers, WeightsRole* roles) noexcept override {
        std::set<std::pair<std::string_view, WeightsRole>> seen;
        for (WeightsNote const& note : mLoaded->notes().weights) {
            if (note.role != WeightsRole::kANY && seen.emplace(note.layer, note.role).second) {
                put(layers, capacity, seen.size() - 1, note.layer.c_str());
                put(roles, capacity, seen.size() - 1, note.role);
            }
        }
        return static_cast<int32_t>(seen.size());
    }
    int32_t getAllWeights(int32_t capacity, char const** names) noexcept override {
        std::set<std::string_view> seen;
        for (WeightsNote const& note : mLoaded->notes().weights) {
            if (!note.name.empty() && seen.insert(note.name).second) {
                put(names, capacity, seen.size() - 1, note.name.c_str());
            }
        }
        return static_cast<int32_t>(seen.size());
    }
    int32_t getMissing(int32_t /*capacity*/, char const** /*layers*/, WeightsRole* /*roles*/) noexcept override {
        return 0;
    }
    int32_t getMissingWeights(int32_t /*capacity*/, char const** /*names*/) noexcept override { return 0; }
    bool refitCudaEngine() noexcept override {
        auto const run = [&] {
            refit(*mLoaded, mWeights, getMaxThreads());
            mWeights.clear();
        };
        return mErrors.succeeds(run, ErrorCode::kFAILED_INITIALIZATION);
    }

    int32_t getTensorsWithDynamicRange(int32_t /*capacity*/, char const** /*names*/) const noexcept override {
        return 0;
    }
    bool setDynamicRange(char const* /*tensor*/, float /*min*/, float /*max*/) noexcept override {
        return mErrors.refuse(kNoRanges), false;
    }
    float getDynamicRangeMin(char const* /*tensor*/) const noexcept override { return mErrors.refuse(kNoRanges), NAN; }
    float getDynamicRangeMax(char const* /*tensor*/) const noexcept override { return mErrors.refuse(kNoRanges), NAN; }

    ILogger* getLogger() const noexcept override { return mErrors.logger(); }
    bool setMaxThreads(int32_t threads) noexcept override {
        return mErrors.succeeds([&] { mThreads = checkedCount(threads, "the number of threads"); });
    }
    int32_t getMaxThreads() const noexcept override { return threadsOrAll(mThreads); }

private:
    static constexpr char const* kNoRanges = "dynamic ranges cannot be refitted; build the engine again";

    template <typename Item>
    static void put(Item* list, int32_t capacity, size_t index, Item item) {
        if (list != nullptr && static_cast<int64_t>(index) < capacity) {
            list[index] = item;
        }
    }

    template <typename Matches>
    void assign(Matches const& matches, Weights const& weights, std::string const& which) {
        checkWeights(weights);
        std::vector<WeightsNote> notes;
        std::ranges::copy_if(mLoaded->notes().weights, std::back_inserter(notes), matches);
        if (notes.empty()) {
            fail("the engine has no refittable weights ", which);
        }
        for (WeightsNote const& note : notes) {
            if (note.count != weights.count || note.type != toType(weights.type)) {
                fail("the weights ", which, " are ", note.count, " of ", note.type, ", not ", weights.count, " of ",
                     toType(weights.type));
            }
        }
        for (WeightsNote const& note : notes) {
            mWeights[note.constant] = weights;
        }
    }

    EnginePtr mLoaded;
    NewWeights mWeights;
    int32_t mThreads = 0;
};

} // namespace
} // namespace kiln::api

void* createInferRefitter_INTERNAL(void* engine, void* logger, int32_t version) noexcept {
    using namespace kiln::api;
    return createObject<IRefitter>(logger, version, [&](ILogger& given) {
        if (engine == nullptr) {
            kiln::fail("the engine is null");
        }
        return new RefitterImpl(*static_cast<ICudaEngine*>(engine), given);
    });
}
