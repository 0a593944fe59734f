#include "tools/lib/driver/building/model.h"

#include "tools/lib/driver/building/checkpoint.h"
#include "tools/lib/driver/building/own_symbols.h"
#include "tools/lib/driver/building/sample_shapes.h"
#include "tools/lib/driver/building/tensor_names.h"
#include "tools/lib/driver/building/token_calibration.h"
#include "tools/lib/driver/files.h"
#include "tools/lib/driver/tensor_files/inputs.h"

#include <kiln/sdk/parser.h>

#include <algorithm>

namespace kiln::driver {
namespace {

class Client final : public ParseClient {
public:
    Client(Workbench const& bench, Arrays const& inputs) : mBench(bench), mInputs(inputs) {}

    bool inputValue(ValueInfo const& input, VByteSink& elements) noexcept override {
        return mInputs.contains(input.name) && guard(failure, [&] {
                   Array const value = forInput(input.name, mInputs.at(input.name), input.type);
                   elements.write(value.bytes.data(), value.bytes.size());
                   boundInputs.emplace_back(input.name);
                   return true;
               });
    }
    void tensor(char const* name, ValueInfo const* value) noexcept override { tensors.push_back({name, value}); }
    void warn(char const* message) noexcept override { mBench.log(Severity::kWarning, message); }

    std::vector<NamedValue> tensors;
    Strings boundInputs;
    Checked failure;

private:
    Workbench const& mBench;
    Arrays const& mInputs;
};

/// The parser gives a fixed length to every axis of its name, and so would narrow a range that another input has.
bool leavesInputsOpen(Model const& model) {
    auto const stated = fixedLengths(model.profiles);
    auto const varies = [](auto const& input) { return std::ranges::count(input.second, -1) > 0; };
    auto const isUnstated = [&](auto const& input) { return !stated.contains(input.first); };
    return std::ranges::any_of(model.inputs, isUnstated) &&
           (model.inputsAreHints || std::ranges::any_of(stated, varies));
}

ParsedModel parseWith(Workbench const& bench, Model const& model, Strings const& extraOutputs, OwnSymbols const& own,
                      bool fixesInputs) {
    Client client(bench, model.inputs);
    ParseOptions options;
    options.path = model.path;
    options.bytes = model.bytes;
    options.weightsPath = model.weightsPath;
    options.outputs = model.outputs;
    options.extraOutputs = extraOutputs;
    options.client = &client;
    for (auto const& [name, lengths] : fixedLengths(model.profiles)) {
        options.shapes[name] = toShape(lengths);
    }
    for (auto const& [name, array] : model.inputs) {
        options.shapes.try_emplace(name, fixesInputs ? toShape(array.shape) : Shape(array.shape.size(), -1));
    }
    Owned<VGraph> graph = bench.host().createGraph();
    for (auto const& [axis, symbol] : own) {
        options.shapes.at(axis.first).at(axis.second) = graph->symbol(symbol.c_str());
    }
    try {
        parseModel(options, *graph);
    } catch (Error const&) {
        client.failure(false); // The cause, where the parser only saw a value withheld.
        throw;
    }
    return {std::move(graph), std::move(client.tensors), std::move(client.boundInputs)};
}

ParsedModel parseForInputs(Workbench const& bench, Model const& model, Strings const& extraOutputs,
                           OwnSymbols const& own) {
    if (leavesInputsOpen(model)) {
        try {
            return parseWith(bench, model, extraOutputs, own, false);
        } catch (Error const& error) {
            bench.log(Severity::kVerbose, text("the model needs the lengths of its inputs: ", error.what()));
        }
    }
    return parseWith(bench, model, extraOutputs, own, true);
}

ParsedModel parseForRanges(Workbench const& bench, Model const& model, Strings const& extraOutputs) {
    ParsedModel parsed = parseForInputs(bench, model, extraOutputs, {});
    if (OwnSymbols const own = ownSymbolsFor(*parsed.graph, model.profiles); !own.empty()) {
        try {
            parsed = parseForInputs(bench, model, extraOutputs, own);
        } catch (Error const& error) {
            bench.log(Severity::kWarning, text("the axes cannot each have the range that is stated: ", error.what()));
        }
    }
    return parsed;
}

} // namespace

Model modelFromSettings(Workbench const& bench, std::string path) {
    return {std::move(path), bench.setting("weights"), bench.listSetting("output"), bench.listSetting("keep-fp32"),
            parseProfiles(bench.listSetting("shape"), bench.listSetting("values"))};
}

bool isPlanFile(std::string const& path) {
    constexpr std::string_view kMagic = "KILN";
    return !isCheckpoint(path) && readFile(path, kMagic.size()) == kMagic;
}

ParsedModel parse(Workbench const& bench, Model const& model, Strings const& extraOutputs) {
    ParsedModel parsed =
        isCheckpoint(model.path) ? parseCheckpoint(bench, model) : parseForRanges(bench, model, extraOutputs);
    InputSpecs const specs = inputsOf(*parsed.graph);
    for (StatedProfile const& profile : model.profiles) {
        for (ShapeRanges const* stated : {&profile.shapes, &profile.values}) {
            for (auto const& entry : *stated) {
                findInput(specs, entry.first);
            }
        }
    }
    keepInFp32(parsed, model.keptInFp32);
    return parsed;
}

void buildPlan(Workbench const& bench, Model const& model, VGraph const& graph, VByteSink& plan,
               Settings const& settings) {
    BuildOptions options;
    options.settings = settings;
    StatedProfiles seen = {profileOf(model.inputs, model.inputsAreHints)};
    PictureUse pictures{.feedsEngine = model.hasPictureInputs};
    std::optional<TokenCalibration> tokens;
    if (isCheckpoint(model.path)) {
        seen.push_back(generatorProfile(model.path, graph));
        options.calibration = &tokens.emplace(bench, seen.back());
    } else if (bench.calibrates() && !settings.contains("precision")) {
        pictures.shape = pictureShapeFor(graph, makeProfile(bench, graph, model.profiles[0], seen));
        seen.push_back(hintsFromSamples(bench, graph, pictures.shape));
    }
    for (StatedProfile const& stated : model.profiles) {
        options.profiles.push_back(makeProfile(bench, graph, stated, seen));
    }
    bench.build(graph, std::move(options), pictures, plan);
}

Owned<VEngine> buildEngine(Workbench const& bench, Model const& model, ParsedModel parsed, Settings const& settings) {
    StringSink plan;
    buildPlan(bench, model, *parsed.graph, plan, settings);
    parsed.graph.reset(); // Its weights are in the plan now.
    return bench.host().load(plan.bytes, settings);
}

} // namespace kiln::driver
