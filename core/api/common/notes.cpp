#include "core/api/common/notes.h"

#include "core/api/common/formats.h"

#include <nlohmann/json.hpp>

namespace nvinfer1 {

NLOHMANN_JSON_SERIALIZE_ENUM(ProfilingVerbosity, {{ProfilingVerbosity::kLAYER_NAMES_ONLY, "names"},
                                                  {ProfilingVerbosity::kNONE, "none"},
                                                  {ProfilingVerbosity::kDETAILED, "detailed"}})
NLOHMANN_JSON_SERIALIZE_ENUM(HardwareCompatibilityLevel,
                             {{HardwareCompatibilityLevel::kNONE, "none"},
                              {HardwareCompatibilityLevel::kAMPERE_PLUS, "ampere-plus"},
                              {KILN_BY_VERSION(HardwareCompatibilityLevel::kNONE,
                                               HardwareCompatibilityLevel::kSAME_COMPUTE_CAPABILITY),
                               "same-capability"}})
NLOHMANN_JSON_SERIALIZE_ENUM(WeightsRole, {{WeightsRole::kANY, "any"},
                                           {WeightsRole::kKERNEL, "kernel"},
                                           {WeightsRole::kBIAS, "bias"},
                                           {WeightsRole::kSHIFT, "shift"},
                                           {WeightsRole::kSCALE, "scale"},
                                           {WeightsRole::kCONSTANT, "constant"}})

void to_json(nlohmann::json& json, TensorFormat format) { json = kiln::api::traitsOf(format).name; }
void from_json(nlohmann::json const& json, TensorFormat& format) { format = kiln::api::formatNamed(json); }

} // namespace nvinfer1

namespace kiln {

void to_json(nlohmann::json& json, Type type) { json = toText(type); }
void from_json(nlohmann::json const& json, Type& type) { type = api::typeNamed(json); }

} // namespace kiln

namespace kiln::api {
namespace {

constexpr std::string_view kMagic = "kiln.tensorrt\n";
constexpr int kVersion = 1;
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(uint64_t);

} // namespace

// A state is any bytes, which CBOR does not allow in a text.
void to_json(nlohmann::json& json, PluginNote const& note) {
    json = {{"type", note.type},
            {"version", note.version},
            {"space", note.space},
            {"state", nlohmann::json::binary({note.state.begin(), note.state.end()})}};
}

void from_json(nlohmann::json const& json, PluginNote& note) {
    auto const& state = json.at("state").get_binary();
    note = {json.at("type"), json.at("version"), json.at("space"), {state.begin(), state.end()}};
}

// These members' names are the stored keys.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TensorNote, name, format, channels, isBound, isStaged, isAlsoData,
                                                isBroadcast, isShapeOutput, shapeOutputLengths, shapeOutputType,
                                                aliasedInput, coding, halvedAxis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WeightsNote, constant, layer, role, name, type, count, coding,
                                                staysInPlan)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Recipe, backend, shapes, choices, ranges, settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EngineNotes, name, maxBatchSize, verbosity, hardware, tensors, metadata,
                                                settings, weights, plugins, debugTensors, showsUnfusedTensors, missing,
                                                recipe)

Ints boundLengths(TensorNote const& note, Ints const& lengths) {
    try {
        return toInts(halved(packedShape(note.format, toShape(lengths)), note.halvedAxis));
    } catch (Error const& error) {
        fail("input '", note.name, "': ", error.what());
    }
}

std::string elementOutputName(std::string const& tensor, int64_t element) {
    return text(tensor, " [element ", element, "]");
}

std::string dequantizedInputName(std::string const& input) { return text(input, "/dequantized"); }

std::string debugOutputName(std::string const& tensor) { return text(tensor, " [debug]"); }

std::string writeNotes(EngineNotes const& notes) {
    nlohmann::json json = notes;
    json["version"] = kVersion;
    std::string record;
    nlohmann::json::to_cbor(json, record);
    uint64_t const length = record.size();
    return std::string(kMagic)
        .append(reinterpret_cast<char const*>(&length), sizeof length)
        .append(record)
        .append(notes.sourceGraph.begin(), notes.sourceGraph.end());
}

EngineNotes readNotes(Span<char> bytes) {
    if (bytes.size() < kHeaderBytes || std::string_view(bytes.data(), kMagic.size()) != kMagic) {
        return {};
    }
    uint64_t length = 0;
    std::memcpy(&length, bytes.data() + kMagic.size(), sizeof length);
    if (length > bytes.size() - kHeaderBytes) {
        fail("the plan's notes are cut short");
    }
    char const* const record = bytes.data() + kHeaderBytes;
    nlohmann::json const json = nlohmann::json::from_cbor(record, record + length);
    if (json.at("version").get<int>() > kVersion) {
        fail("the plan was built by a later release of Kiln; upgrade, or build it again");
    }
    auto notes = json.get<EngineNotes>();
    notes.sourceGraph = {record + length, bytes.size() - kHeaderBytes - length};
    return notes;
}

} // namespace kiln::api
