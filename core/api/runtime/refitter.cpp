#include "core/api/runtime/engine.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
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
        EngineNotes const& notes = mLoaded->notes();
        mRanges = notes.missing.empty() ? calibratedRanges(mLoaded->core()) : notes.recipe.ranges;
        for (IOTensor const& tensor : mLoaded->tensors()) {
            // The scale of such a binding is part of the source graph.
            if (tensor.type == Type::kInt8) {
                mRanges.erase(tensor.name);
                mRanges.erase(dequantizedInputName(tensor.name));
            }
        }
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
        return listRoles(false, capacity, layers, roles);
    }
    int32_t getAllWeights(int32_t capacity, char const** names) noexcept override {
        return listNames(false, capacity, names);
    }
    int32_t getMissing(int32_t capacity, char const** layers, WeightsRole* roles) noexcept override {
        return listRoles(true, capacity, layers, roles);
    }
    int32_t getMissingWeights(int32_t capacity, char const** names) noexcept override {
        return listNames(true, capacity, names);
    }
    bool refitCudaEngine() noexcept override {
        auto const run = [&] {
            NewWeights weights = mWeights;
            std::deque<std::vector<char>> converted;
            for (std::string const& constant : mOnDevice) {
                weights.at(constant).values = converted.emplace_back(download(weights.at(constant))).data();
            }
            for (auto& [constant, given] : weights) {
                if (codingOf(given.type) != Coding::kPlain) {
                    given = {toDataType(heldType(given.type)), converted.emplace_back(widened(given)).data(),
                             given.count};
                }
            }
            refit(*mLoaded, weights, mNewRanges, getMaxThreads());
            mNewRanges.clear();
            // In version 10 a program's weights stay set, so that it can change them where they lie and refit again.
            std::erase_if(mWeights,
                          [&](auto const& entry) { return !kIsVersion10 || mCopies.contains(entry.second.values); });
            mCopies.clear();
        };
        return mErrors.succeeds(run, ErrorCode::kFAILED_INITIALIZATION);
    }

    int32_t getTensorsWithDynamicRange(int32_t capacity, char const** names) const noexcept override {
        size_t count = 0;
        for (auto const& [tensor, range] : mRanges) {
            put(names, capacity, count++, tensor.c_str());
        }
        return static_cast<int32_t>(count);
    }
    bool setDynamicRange(char const* tensor, float min, float max) noexcept override {
        return mErrors.succeeds([&] {
            rangeNamed(tensor);
            checkRange(tensor, min, max);
            mRanges[tensor] = mNewRanges[tensor] = std::max(std::abs(min), std::abs(max));
        });
    }
    float getDynamicRangeMin(char const* tensor) const noexcept override { return -getDynamicRangeMax(tensor); }
    float getDynamicRangeMax(char const* tensor) const noexcept override {
        return mErrors.valueOr(NAN, [&] { return static_cast<float>(rangeNamed(tensor)); });
    }

    ILogger* getLogger() const noexcept override { return mErrors.logger(); }
    bool setMaxThreads(int32_t threads) noexcept override {
        return mErrors.succeeds([&] { mThreads = checkedCount(threads, "the number of threads"); });
    }
    int32_t getMaxThreads() const noexcept override { return threadsOrAll(mThreads); }

#ifdef KILN_TENSORRT_10
    bool setNamedWeightsAt(char const* name, Weights weights, TensorLocation location) noexcept override {
        bool const isSet =
            mErrors.succeeds([&] { checkedEnum(location, "location"); }) && setNamedWeights(name, weights);
        for (WeightsNote const& note : mLoaded->notes().weights) {
            if (isSet && note.name == name && location == TensorLocation::kDEVICE) {
                mOnDevice.insert(note.constant);
            }
        }
        return isSet;
    }
    bool copyNamedWeights(char const* name, Weights weights) noexcept override {
        auto const copy = [&] {
            auto const* const bytes = static_cast<char const*>(weights.values);
            std::vector<char> kept(bytes, bytes + byteCountOf(weights));
            weights.values = kept.data();
            mCopies[weights.values] = std::move(kept);
        };
        return mErrors.succeeds([&] { checkWeights(weights), copy(); }) && setNamedWeights(name, weights);
    }
    bool unsetNamedWeights(char const* name) noexcept override {
        size_t count = 0;
        for (WeightsNote const& note : mLoaded->notes().weights) {
            if (name != nullptr && note.name == name) {
                mOnDevice.erase(note.constant);
                count += mWeights.erase(note.constant);
            }
        }
        return count > 0;
    }
    Weights getNamedWeights(char const* name) const noexcept override {
        return mErrors.valueOr(Weights{}, [&] {
            auto const found = mWeights.find(named(name).constant);
            if (found == mWeights.end()) {
                fail("the weights named '", name, "' have not been set");
            }
            return found->second;
        });
    }
    TensorLocation getWeightsLocation(char const* name) const noexcept override {
        return mErrors.valueOr(false, [&] { return mOnDevice.contains(named(name).constant); })
                   ? TensorLocation::kDEVICE
                   : TensorLocation::kHOST;
    }
    Weights getWeightsPrototype(char const* name) const noexcept override {
        return mErrors.valueOr(Weights{DataType::kFLOAT, nullptr, -1}, [&] {
            return Weights{toDataType(named(name).type, named(name).coding), nullptr, named(name).count};
        });
    }
    void setWeightsValidation(bool validates) noexcept override { mValidates = validates; }
    bool getWeightsValidation() const noexcept override { return mValidates; }
    bool refitCudaEngineAsync(cudaStream_t stream) noexcept override {
        auto const wait = [&] {
            Checked checked;
            Owned<VQueue> const queue(checked(mLoaded->core().device()->createQueue(checked)));
            checked(queue->useStream(stream, checked) && queue->synchronize(checked));
        };
        return mErrors.succeeds(wait, ErrorCode::kFAILED_EXECUTION) && refitCudaEngine();
    }
#endif

private:
    std::vector<std::reference_wrapper<WeightsNote const>> refittable() const {
        std::vector<std::reference_wrapper<WeightsNote const>> notes;
        std::ranges::copy_if(mLoaded->notes().weights, std::back_inserter(notes), std::logical_not(),
                             &WeightsNote::staysInPlan);
        return notes;
    }

#ifdef KILN_TENSORRT_10
    WeightsNote const& named(char const* name) const {
        auto const notes = refittable();
        auto const found = std::ranges::find(notes, required(name, "the name"), &WeightsNote::name);
        if (found == notes.end() || *name == 0) {
            fail("the engine has no refittable weights named '", name, "'");
        }
        return *found;
    }

    bool mValidates = true;
#endif

    bool isWanted(WeightsNote const& note) const {
        return isMissing(mLoaded->notes(), note) && !mWeights.contains(note.constant);
    }

    int32_t listRoles(bool onlyMissing, int32_t capacity, char const** layers, WeightsRole* roles) const {
        std::set<std::pair<std::string_view, WeightsRole>> seen;
        for (WeightsNote const& note : refittable()) {
            if (note.role != WeightsRole::kANY && (!onlyMissing || isWanted(note)) &&
                seen.emplace(note.layer, note.role).second) {
                put(layers, capacity, seen.size() - 1, note.layer.c_str());
                put(roles, capacity, seen.size() - 1, note.role);
            }
        }
        return static_cast<int32_t>(seen.size());
    }

    int32_t listNames(bool onlyMissing, int32_t capacity, char const** names) const {
        std::set<std::string_view> seen;
        for (WeightsNote const& note : refittable()) {
            if (!note.name.empty() && (!onlyMissing || isWanted(note)) && seen.insert(note.name).second) {
                put(names, capacity, seen.size() - 1, note.name.c_str());
            }
        }
        return static_cast<int32_t>(seen.size());
    }

    std::vector<char> download(Weights const& weights) const {
        std::vector<char> bytes(byteCountOf(weights));
        Checked checked;
        Owned<VQueue> const queue(checked(mLoaded->core().device()->createQueue(checked)));
        checked(queue->useStream(nullptr, checked) &&
                queue->copy(bytes.data(), weights.values, bytes.size(), Direction::kToHost, checked) &&
                queue->synchronize(checked));
        return bytes;
    }

    double rangeNamed(char const* tensor) const {
        auto const found = mRanges.find(required(tensor, "the name"));
        if (found == mRanges.end()) {
            fail("the engine has no range for '", tensor,
                 "' that can be refitted; getTensorsWithDynamicRange lists them");
        }
        return found->second;
    }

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
        std::ranges::copy_if(refittable(), std::back_inserter(notes), matches);
        if (notes.empty()) {
            fail("the engine has no refittable weights ", which);
        }
        for (WeightsNote const& note : notes) {
            // A parsed model's int4 weights are noted as INT8, and may be given as either.
            bool const fits = note.type == heldType(weights.type) &&
                              (note.coding == Coding::kPlain || weights.type == toDataType(note.type, note.coding));
            if (note.count != weights.count || !fits) {
                fail("the weights ", which, " are ", note.count, " of ", nameOf(note.type, note.coding), ", not ",
                     weights.count, " of ", nameOf(heldType(weights.type), codingOf(weights.type)));
            }
        }
        for (WeightsNote const& note : notes) {
            mWeights[note.constant] = weights;
            mOnDevice.erase(note.constant);
        }
    }

    EnginePtr mLoaded;
    NewWeights mWeights;
    /// By tensor: all largest magnitudes, and those that were set since the last refit.
    std::map<std::string, double> mRanges;
    std::map<std::string, double> mNewRanges;
    /// Those of mWeights whose values lie there.
    std::set<std::string> mOnDevice;
    /// By their addresses.
    std::map<void const*, std::vector<char>> mCopies;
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
