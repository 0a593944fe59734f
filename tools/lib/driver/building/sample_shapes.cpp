#include "tools/lib/driver/building/sample_shapes.h"

#include "tools/lib/driver/building/samples.h"

#include <algorithm>

namespace kiln::driver {
namespace {

/// The inputs that the data feeds.
InputSpecs fedInputs(VGraph const& graph) {
    InputSpecs specs = inputsOf(graph);
    for (Value const input : graph.inputs()) {
        std::erase_if(specs, [&](InputSpec const& spec) { return isShapeInput(input) && spec.name == input.name(); });
    }
    return specs;
}

/// Each with one row.
InputSpecs rowsOf(VGraph const& graph) {
    InputSpecs specs = fedInputs(graph);
    for (InputSpec& spec : specs) {
        std::fill_n(spec.shape.begin(), spec.shape.empty() ? 0 : 1, 1);
    }
    return specs;
}

} // namespace

Ints pictureShapeFor(VGraph const& graph, ShapeRanges const& profile) {
    InputSpecs const specs = fedInputs(graph);
    if (specs.empty()) {
        return {};
    }
    Ints shape = profile.contains(specs[0].name) ? profile.at(specs[0].name).opt : specs[0].shape;
    if (shape.size() == 4) {
        shape[0] = 1;
    }
    return shape;
}

StatedProfile hintsFromSamples(Workbench const& bench, VGraph const& graph, Ints const& pictureShape) try {
    InputSpecs const specs = rowsOf(graph);
    if (std::ranges::none_of(specs, [](InputSpec const& spec) { return std::ranges::count(spec.shape, -1) > 0; })) {
        return {};
    }
    std::optional<std::vector<Array>> const first = SampleReader(bench, specs, pictureShape).next();
    StatedProfile hints;
    for (size_t index = 0; first && index < specs.size(); ++index) {
        Ints lengths = (*first)[index].shape;
        std::fill_n(lengths.begin(), lengths.empty() ? 0 : 1, kOpen);
        hints.shapes[specs[index].name] = {Ints(lengths.size(), kOpen), lengths, Ints(lengths.size(), kNoLimit)};
    }
    return hints;
} catch (Error const&) {
    return {};
}

bool hasOtherSamples(Workbench const& bench, VGraph const& graph) try {
    InputSpecs const specs = rowsOf(graph);
    SampleReader reader(bench, specs, pictureShapeFor(graph, {}));
    auto const fits = [](int64_t given, int64_t taken) { return given == taken || taken < 0; };
    while (std::optional<std::vector<Array>> const sample = reader.next()) {
        for (size_t index = 0; index < specs.size(); ++index) {
            if (!std::ranges::equal((*sample)[index].shape, specs[index].shape, fits)) {
                return true;
            }
        }
    }
    return false;
} catch (Error const&) {
    return false;
}

} // namespace kiln::driver
