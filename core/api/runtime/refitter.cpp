#include "core/api/runtime/engine.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace kiln::api {
namespace {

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
