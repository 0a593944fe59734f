#include "core/api/v10/combinations.h"

#include "core/api/v10/v3_plugin.h"

#include <kiln/abi/timing_entries.h>
#include <kiln/sdk/runner.h>

#include <xxhash.h>

namespace kiln::api {
namespace {

constexpr int kTimedRuns = 7;
/// A later combination must take less than this share of an earlier one's time, so that noise does not decide.
constexpr double kClearLead = 0.95;

/// Programs have only been tried with the pairs that TensorRT defines, and may accept others by oversight.
bool isDefined(TensorFormat format, DataType type) {
    using enum DataType;
    switch (format) {
    case TensorFormat::kLINEAR: return true;
    case TensorFormat::kCHW2:
    case TensorFormat::kHWC8:
    case TensorFormat::kDHWC8: return type == kHALF || type == kBF16;
    case TensorFormat::kCHW4: return type == kINT8;
    case TensorFormat::kCHW32: return type == kINT8 || type == kHALF || type == kFLOAT;
    case TensorFormat::kCDHW32: return type == kINT8 || type == kHALF;
    case TensorFormat::kHWC: return type == kFLOAT || type == kUINT8;
    case TensorFormat::kHWC16: return type == kINT8 || type == kHALF || type == kFP8;
    case TensorFormat::kDHWC: return type == kFLOAT;
    default: return false;
    }
}

std::string namesOf(PluginTensors const& tensors) {
    std::string names;
    for (DynamicPluginTensorDesc const& tensor : tensors) {
        DataType const type = tensor.desc.type;
        names += text(names.empty() ? "" : ", ", heldType(type), " ", traitsOf(tensor.desc.format).name);
    }
    return names;
}

std::string rangesOf(PluginSignature const& call) {
    std::string ranges = text(call.types, call.ranks, call.codings);
    for (Dim const length : call.lengths) {
        ranges += text(" ", rangeOf(length).min, ":", optimumOf(length), ":", rangeOf(length).max);
    }
    return ranges;
}

/// One inference, on inputs of zeros.
class TrialRun final : public VWork {
public:
    TrialRun(VEngine const& engine, VMemory* memory) : mRunner(engine, memory) {
        for (size_t index = 0; index < inputCountOf(engine); ++index) {
            BindingInfo const& input = *engine.binding(index, 0);
            Array const zeros = Array::zeros(input.type, {input.shape.begin(), input.shape.end()});
            mRunner.copyInput(index, zeros);
            mRunner.synchronize();
        }
    }

    double leastMilliseconds() {
        mRunner.enqueue();
        mRunner.synchronize();
        double least = INFINITY;
        for (int run = 0; run < kTimedRuns; ++run) {
            Checked checked;
            least = std::min(least, checked(mRunner.context().queue()->measure(*this, false, checked)));
        }
        mRunner.synchronize();
        return least;
    }

private:
    bool launch(VErrorSink& error) noexcept override {
        return guard(error, [&] { return mRunner.enqueue(), true; });
    }

    Runner mRunner;
};

} // namespace

std::vector<PluginTensors> combinationsOf(IPluginV2& plugin, PluginSignature const& call, size_t inputCount,
                                          PluginTensors const& first, std::vector<DataType> const& floats) {
    std::vector<PluginTensors> found{first};
    V3Plugin* const newer = V3Plugin::from(plugin);
    if (newer == nullptr) {
        return found;
    }
    int32_t const limit = newer->combinationLimit();
    auto const inputs = static_cast<int32_t>(inputCount);
    PluginTensors tensors = first;
    // A plugin that only objects to its last tensor would make the search exponential.
    int triesLeft = 100'000;
    std::function<void(size_t)> const extend = [&](size_t position) {
        if (position == tensors.size()) {
            if (namesOf(tensors) != namesOf(first)) {
                found.push_back(tensors);
            }
            return;
        }
        PluginTensorDesc& desc = tensors[position].desc;
        std::vector types{first[position].desc.type};
        if (isFloating(call.dataType(position))) {
            std::ranges::remove_copy(floats, std::back_inserter(types), first[position].desc.type);
        }
        Shape const shape = call.shape(position);
        for (DataType const type : types) {
            for (int32_t format = 0; format < EnumMax<TensorFormat>() && std::ssize(found) < limit; ++format) {
                desc.type = type;
                desc.format = static_cast<TensorFormat>(format);
                if (isDefined(desc.format, type) && suits(desc.format, shape) && triesLeft-- > 0 &&
                    newer->supportsFormatCombination(static_cast<int32_t>(position), descsOf(tensors).data(), inputs,
                                                     static_cast<int32_t>(tensors.size()) - inputs)) {
                    extend(position + 1);
                }
            }
        }
    };
    extend(0);
    return found;
}

CombinationTuner::CombinationTuner(Host const& host, BuildOptions const& options)
    : mHost(host), mOptions(options), mOwnCache(host.raw().createTimingCache()) {
    auto const setting = [&](char const* key) {
        auto const own = options.settings.find(key);
        return own != options.settings.end() ? own->second : Environment(*host.raw().environment()).setting(key);
    };
    mMeasures =
        setting("effort") != "0" && setting("timing") != "false" && host.device(options.settings).traits().canRun;
}

void CombinationTuner::follow(Recipe const& recipe) {
    mMeasures = false;
    for (auto const& steps : recipe.choices) {
        for (auto const& [step, choice] : steps) {
            mVariants.insert(choice.at(1));
        }
    }
}

CombinationTuner::Winner CombinationTuner::choose(Contest const& contest) const {
    // Plans keep the marks, so what goes into them must never change.
    std::string const layer = text(contest.request.number, " ", rangesOf(contest.call));
    auto const winner = [&](size_t index) {
        return Winner{index, index == 0 ? ""
                                        : text(" with ", namesOf(contest.combinations[index]), " #",
                                               XXH32(layer.data(), layer.size(), 0))};
    };
    if (mMeasures) {
        return winner(fastest(contest));
    }
    for (size_t index = 1; index < contest.combinations.size(); ++index) {
        std::string const mark = winner(index).mark;
        if (std::ranges::any_of(mVariants, [&](std::string const& variant) { return variant.ends_with(mark); })) {
            return winner(index);
        }
    }
    return {};
}

size_t CombinationTuner::fastest(Contest const& contest) const {
    kiln::VTimingCache& cache = mOptions.timingCache != nullptr ? *mOptions.timingCache : *mOwnCache;
    auto& entries = *static_cast<VTimingEntries*>(cache.queryInterface(kTimingEntriesId, 1));
    std::string const target = text(mHost.device(mOptions.settings).traits().identity, "\n",
                                    contest.environment.setting("precision"), "\n", rangesOf(contest.call));
    size_t best = 0;
    double least = INFINITY;
    for (size_t index = 0; index < contest.combinations.size(); ++index) {
        std::string const names = namesOf(contest.combinations[index]);
        try {
            StoredPlugin const stored = contest.configure(index);
            PluginNote const& plugin = stored.plugin;
            std::string const trial =
                text(target, "\n", names, "\n", plugin.type, "\n", plugin.version, "\n", plugin.space, "\n",
                     stored.tactics, "\n", stored.timingCacheId, "\n", plugin.state);
            XXH128_hash_t const hash = XXH3_128bits(trial.data(), trial.size());
            TimingEntry entry{};
            if (!entries.findEntry({hash.low64, hash.high64}, entry)) {
                entry.milliseconds = time(contest, stored);
                entries.setEntry({hash.low64, hash.high64}, entry);
                contest.environment.log(Severity::kVerbose, "timed '", contest.node.name(), "' with ", names, ": ",
                                        entry.milliseconds * 1000, " us");
            }
            if (entry.milliseconds < least * kClearLead) {
                least = entry.milliseconds;
                best = index;
            }
        } catch (Error const& error) {
            contest.environment.log(Severity::kInfo, "dropped '", contest.node.name(), "' with ", names, ": ",
                                    error.what());
        }
    }
    return best;
}

double CombinationTuner::time(Contest const& contest, StoredPlugin stored) const {
    // The plugin's neighbours give and take the type that the engine computes in.
    std::string const precision = contest.environment.setting("precision");
    Type const wanted = precision == "fp16" ? Type::kFloat16 : precision == "bf16" ? Type::kBFloat16 : Type::kFloat32;
    bool const isNarrow = wanted != Type::kFloat32 && mHost.device(mOptions.settings).computesIn(wanted);
    PluginSignature call = contest.call;
    for (size_t index = 0; isNarrow && index < call.size(); ++index) {
        if (call.dataType(index) == DataType::kFLOAT) {
            call.types[index] = static_cast<int64_t>(wanted);
        }
    }
    std::ranges::transform(call.lengths, call.lengths.begin(), optimumOf);
    stored.lengths = call.lengths;

    Owned<VGraph> const owned = mHost.createGraph();
    Graph const graph(*owned, contest.node.name());
    Values inputs;
    for (Value const input : contest.node.inputs()) {
        size_t const index = inputs.size();
        inputs.push_back(input.isConstant() ? graph.constant(input.type(), input.shape(), input.data())
                                            : graph.input(text("input ", index), call.type(index), call.shape(index)));
    }
    Values const outputs = addStoredPlugin(graph, contest.request.storedOp, stored, call, inputs);
    for (size_t index = 0; index < outputs.size(); ++index) {
        graph.output(outputs[index], text("output ", index));
    }
    BuildOptions options{.settings = mOptions.settings, .memory = mOptions.memory};
    options.settings["precision"] = isNarrow ? precision : "fp32";
    Owned<VEngine> const engine = mHost.load(mHost.build(*owned, options), options.settings, options.memory);
    return TrialRun(*engine, options.memory).leastMilliseconds();
}

} // namespace kiln::api
