#include "core/api/runtime/engine.h"

#include <nlohmann/json.hpp>

namespace kiln::api {
namespace {

using Json = nlohmann::ordered_json;

Json describe(VEngine const& engine) {
    StringSink description;
    engine.describe(description);
    return Json::parse(description.bytes);
}

Json stepsJson(VEngine const& engine, size_t profile) {
    return std::move(describe(engine).at("profiles").at(profile).at("steps"));
}

void collect(Json const& steps, bool isNested, std::vector<ChosenStep>& found) {
    for (Json const& step : steps) {
        found.push_back({step.at("name"), step.at("tactic"), step.at("variant"), isNested});
        collect(step.at("body"), true, found);
    }
}

class InspectorImpl final : public Facade<IEngineInspector, apiv::VEngineInspector> {
public:
    InspectorImpl(ICudaEngine const& engine, Reporter const& parent)
        : Facade(parent), mEngine(engine), mLoaded(loadedOf(engine)) {}

    bool setExecutionContext(IExecutionContext const* context) noexcept override {
        return mErrors.succeeds([&] {
            if (context != nullptr && &context->getEngine() != &mEngine) {
                fail("the context belongs to another engine");
            }
            mContext = context;
        });
    }
    IExecutionContext const* getExecutionContext() const noexcept override { return mContext; }

    char const* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept override {
        return mErrors.orNull([&] {
            Json const all = steps();
            Json const described = layerJson(all[checkedIndex(layer, all.size(), "layer")]);
            return (mText = isJson(format) ? dump(described, 2) : line(described)).c_str();
        });
    }

    char const* getEngineInformation(LayerInformationFormat format) const noexcept override {
        return mErrors.orNull([&] {
            Json whole{{"Layers", Json::array()}, {"Bindings", Json::array()}};
            for (Json const& step : steps()) {
                whole["Layers"].push_back(layerJson(step));
            }
            for (IOTensor const& tensor : mLoaded->tensors()) {
                whole["Bindings"].push_back(tensor.profiles[profile()].bindingName);
                if (mContext != nullptr) {
                    whole["Shapes"][tensor.name] = lengthsOf(mContext->getTensorShape(tensor.name.c_str()));
                }
            }
            return (mText = isJson(format) ? dump(whole, 2) : lines(whole)).c_str();
        });
    }

private:
    static bool isJson(LayerInformationFormat format) {
        return checkedEnum(format, "format") == LayerInformationFormat::kJSON;
    }
    static std::string dump(Json const& json, int indent = -1) {
        return json.dump(indent, ' ', false, Json::error_handler_t::replace);
    }
    /// An object becomes "Key: value, Key: value".
    static std::string line(Json const& json) {
        if (!json.is_object()) {
            return json.is_string() ? json.get<std::string>() : dump(json);
        }
        std::string members;
        for (auto const& member : json.items()) {
            members += text(members.empty() ? "" : ", ", member.key(), ": ", line(member.value()));
        }
        return members;
    }

    static std::string lines(Json const& whole) {
        std::string joined;
        for (auto const& section : whole.items()) {
            joined += text(section.key(), ":\n");
            for (Json const& item : section.value().is_array() ? section.value() : Json::array({section.value()})) {
                joined += text(line(item), "\n");
            }
        }
        return joined;
    }

    static Json tensorsJson(Json const& operands) {
        Json tensors = Json::array();
        for (Json const& operand : operands) {
            tensors.push_back({{"Name", operand.at("name")},
                               {"Dimensions", operand.at("shape")},
                               {"Format/Datatype", text(line(operand.at("layout")), " ", line(operand.at("type")))}});
        }
        return tensors;
    }

    size_t profile() const { return mContext != nullptr ? static_cast<size_t>(mContext->getOptimizationProfile()) : 0; }
    Json steps() const { return stepsJson(mLoaded->core(), profile()); }

    Json layerJson(Json const& step) const {
        EngineNotes const& notes = mLoaded->notes();
        if (notes.verbosity != ProfilingVerbosity::kDETAILED) {
            return notes.verbosity == ProfilingVerbosity::kNONE ? Json("") : step.at("name");
        }
        // Further nodes of one layer have "#" and a number after its name.
        std::string const name = step.at("name");
        auto const metadata =
            notes.metadata.find(notes.metadata.contains(name) ? name : name.substr(0, name.rfind('#')));
        return {{"Name", name},
                {"LayerType", step.at("op")},
                {"Inputs", tensorsJson(step.at("inputs"))},
                {"Outputs", tensorsJson(step.at("outputs"))},
                {"TacticName", step.at("tactic")},
                {"TacticValue", step.at("variant")},
                {"Metadata", metadata != notes.metadata.end() ? metadata->second : ""}};
    }

    ICudaEngine const& mEngine;
    EnginePtr mLoaded;
    IExecutionContext const* mContext = nullptr;
    mutable std::string mText;
};

} // namespace

IEngineInspector* makeInspector(ICudaEngine const& engine, Reporter const& parent) {
    return new InspectorImpl(engine, parent);
}

std::map<std::string, double> calibratedRanges(VEngine const& engine) { return describe(engine).at("ranges"); }

std::map<std::string, std::string> rebuildSettings(VEngine const& engine) {
    return describe(engine).at("rebuild_settings");
}

int64_t weightBytes(VEngine const& engine) { return describe(engine).at("weight_bytes"); }

std::vector<ChosenStep> stepsOf(VEngine const& engine, size_t profile) {
    std::vector<ChosenStep> steps;
    collect(stepsJson(engine, profile), false, steps);
    return steps;
}

} // namespace kiln::api
