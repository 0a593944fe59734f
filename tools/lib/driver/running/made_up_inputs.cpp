#include "tools/lib/driver/running/made_up_inputs.h"

#include <nlohmann/json.hpp>

#include <random>

namespace kiln::driver {
namespace {

Array makeSample(Type type, Ints shape, uint32_t seed) {
    Array array = Array::zeros(type, std::move(shape));
    std::mt19937 generator(seed);
    std::normal_distribution<float> normal;
    for (int64_t index = 0; index < array.count(); ++index) {
        array.setReal(index, isFloat(type) ? normal(generator) : 1);
    }
    return array;
}

/// The stated optimum, with the input's own where that is open or absent.
Ints statedShape(BindingInfo const& input, ShapeRanges const& shapes) {
    auto const stated = shapes.find(input.name);
    Ints shape = stated != shapes.end() ? stated->second.opt : Ints(input.opt.size(), kOpen);
    for (size_t axis = 0; axis < std::min(shape.size(), input.opt.size()); ++axis) {
        shape[axis] = shape[axis] == kOpen ? input.opt[axis] : shape[axis];
    }
    return shape;
}

/// By input and axis. Only an engine's description has them, as "[batch, 3]".
std::vector<Strings> axisNames(VEngine const& engine, size_t profile) {
    StringSink sink;
    engine.describe(sink);
    auto const description = nlohmann::json::parse(sink.bytes);
    std::vector<Strings> names;
    for (size_t binding = 0; binding < inputCountOf(engine); ++binding) {
        std::string const shape = description.at("profiles").at(profile).at("bindings").at(binding).at("shape");
        names.push_back(split(" " + shape.substr(1, shape.size() - 2), ","));
    }
    return names;
}

/// Gives each input what `shapes` states for the axes that it shares with others.
ShapeRanges withSharedAxes(VEngine const& engine, size_t profile, ShapeRanges shapes) {
    if (shapes.empty() || inputCountOf(engine) == 1) {
        return shapes;
    }
    std::vector<Strings> const names = axisNames(engine, profile);
    auto const eachFreeAxis = [&](auto const& visit) {
        for (size_t binding = 0; binding < names.size(); ++binding) {
            BindingInfo const& input = *engine.binding(binding, profile);
            size_t const rank = input.shape.size();
            Ints& lengths = shapes.try_emplace(input.name, ShapeRange{.opt = Ints(rank, kOpen)}).first->second.opt;
            for (size_t axis = 0; lengths.size() == rank && names[binding].size() == rank && axis < rank; ++axis) {
                if (input.shape[axis] < 0) {
                    visit(names[binding][axis], lengths[axis]);
                }
            }
        }
    };
    std::map<std::string, int64_t> stated;
    eachFreeAxis([&](std::string const& name, int64_t length) {
        if (length != kOpen) {
            stated.emplace(name, length);
        }
    });
    eachFreeAxis([&](std::string const& name, int64_t& length) {
        length = length == kOpen && stated.contains(name) ? stated.at(name) : length;
    });
    return shapes;
}

} // namespace

size_t profileFor(VEngine const& engine, ShapeRanges const& shapes) {
    for (size_t profile = 0; profile < engine.profileCount(); ++profile) {
        bool fits = true;
        for (size_t binding = 0; binding < inputCountOf(engine); ++binding) {
            BindingInfo const& input = *engine.binding(binding, profile);
            fits = fits && (input.isShapeInput || isWithin(statedShape(input, shapes), input.min, input.max));
        }
        if (fits) {
            return profile;
        }
    }
    return 0;
}

Arrays makeUpInputs(VEngine const& engine, size_t profile, ShapeRanges const& shapes) {
    ShapeRanges const shared = withSharedAxes(engine, profile, shapes);
    Arrays arrays;
    for (uint32_t binding = 0; binding < inputCountOf(engine); ++binding) {
        BindingInfo const& input = *engine.binding(binding, profile);
        arrays[input.name] =
            input.isShapeInput ? optimumValues(input) : makeSample(input.type, statedShape(input, shared), binding);
    }
    return arrays;
}

} // namespace kiln::driver
