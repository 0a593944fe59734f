#include "tools/driver/model.h"

#include "tools/driver/files.h"
#include "tools/driver/inputs.h"
#include "tools/driver/tensors.h"

#include <kiln/sdk/parser.h>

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

StatedRanges rangesWithInputs(Model const& model) {
    StatedRanges ranges = model.ranges;
    for (auto const& [name, array] : model.inputs) {
        ranges.shapes.try_emplace(name, ShapeRange{array.shape, array.shape, array.shape});
        if (!isFloat(array.type) && array.count() <= kMaxSymbolicElements) {
            Ints const values = array.integers();
            ranges.values.try_emplace(name, ShapeRange{values, values, values});
        }
    }
    return ranges;
}

} // namespace

Model modelFromSettings(Workbench const& bench, std::string path) {
    return {std::move(path),
            bench.setting("weights"),
            bench.listSetting("output"),
            bench.listSetting("keep-fp32"),
            {about("shape", [&] { return parseShapes(bench.listSetting("shape")); }),
             about("values", [&] { return parseValues(bench.listSetting("values")); })},
            {}};
}

bool isPlanFile(std::string const& path) {
    constexpr std::string_view kMagic = "KILN";
    return readFile(path, kMagic.size()) == kMagic;
}

ParsedModel parse(Workbench const& bench, Model const& model, Strings const& extraOutputs) {
    Client client(bench, model.inputs);
    ParseOptions options;
    options.path = model.path;
    options.bytes = model.bytes;
    options.weightsPath = model.weightsPath;
    options.outputs = model.outputs;
    options.extraOutputs = extraOutputs;
    options.client = &client;
    for (auto const& [name, range] : rangesWithInputs(model).shapes) {
        options.shapes[name] = toShape(fixedLengths(range));
    }
    Owned<VGraph> graph = bench.host().createGraph();
    try {
        parseModel(options, *graph);
    } catch (Error const&) {
        client.failure(false); // The cause, where the parser only saw a value withheld.
        throw;
    }

    ParsedModel parsed{std::move(graph), std::move(client.tensors), std::move(client.boundInputs)};
    InputSpecs const specs = inputsOf(*parsed.graph);
    for (ShapeRanges const* stated : {&model.ranges.shapes, &model.ranges.values}) {
        for (auto const& entry : *stated) {
            findInput(specs, entry.first);
        }
    }
    keepInFp32(parsed, model.keptInFp32);
    return parsed;
}

void buildPlan(Workbench const& bench, Model const& model, VGraph const& graph, VByteSink& plan,
               Settings const& settings) {
    BuildOptions options;
    options.settings = settings;
    options.profiles = {makeProfile(bench, graph, rangesWithInputs(model))};
    bench.build(graph, std::move(options), plan);
}

Owned<VEngine> buildEngine(Workbench const& bench, Model const& model, ParsedModel parsed, Settings const& settings) {
    StringSink plan;
    buildPlan(bench, model, *parsed.graph, plan, settings);
    parsed.graph.reset(); // Its weights are in the plan now.
    return bench.host().load(plan.bytes, settings);
}

} // namespace kiln::driver
