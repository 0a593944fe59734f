// Operators that rearrange elements, or tell a shape.
#include "parsers/common/scope.h"
#include "parsers/onnx/operators.h"

#include <algorithm>

namespace kiln::parsers::onnx {

namespace {

/// The axes that a list of `count` entries is about: those given, or else the first ones.
Ints listedAxes(std::optional<Ints> const& given, size_t count, Value input) {
    Ints const axes = given.value_or(axesBetween(0, static_cast<int64_t>(count)));
    if (axes.size() != count) {
        fail("there are ", count, " entries for the axes ", axes);
    }
    return checkedAxes(axes, input.rank());
}

Value centerCropPad(Call const& call) {
    Value const input = call[0];
    Shape const lengths = call.dims(1);
    Ints const axes = listedAxes(attributeOrInput(call, "axes", 2), lengths.size(), input);
    ops::Pad pad{Shape(input.rank(), 0), Shape(input.rank(), 0)};
    for (size_t index = 0; index < axes.size(); ++index) {
        Dim const growth = lengths[index] - input.dim(axes[index]);
        pad.before[axes[index]] = floorDiv(growth + isLess(growth, 0), 2);
        pad.after[axes[index]] = growth - pad.before[axes[index]];
    }
    return call.add(pad, {input, call.scalar(0, input.type())});
}

Value depthToSpace(Call const& call) {
    Value const input = call[0];
    requireRank(input, 4, "the input");
    int64_t const block = call.positive("blocksize");
    Dim const channels = floorDiv(input.dim(1), block * block);
    bool const channelsOutside = call.position("mode", {"DCR", "CRD"}) == 1;
    Shape const depth = channelsOutside ? Shape{channels, block, block} : Shape{block, block, channels};
    Value const blocks = ops::reshape(call, input, joined(joined({input.dim(0)}, depth), part(input.shape(), 2)));
    Value const spread =
        ops::transpose(call, blocks, channelsOutside ? Ints{0, 1, 4, 2, 5, 3} : Ints{0, 3, 4, 1, 5, 2});
    return ops::reshape(call, spread, {input.dim(0), channels, input.dim(2) * block, input.dim(3) * block});
}

Value spaceToDepth(Call const& call) {
    Value const input = call[0];
    requireRank(input, 4, "the input");
    int64_t const block = call.positive("blocksize");
    Value const blocks = ops::reshape(
        call, input,
        {input.dim(0), input.dim(1), floorDiv(input.dim(2), block), block, floorDiv(input.dim(3), block), block});
    bool const channelsOutside = call.position("mode", {"DCR", "CRD"}) == 1;
    Ints const order = channelsOutside ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4};
    return mergeAxes(call, ops::transpose(call, blocks, order), 1, 4);
}

Value flattenToMatrix(Call const& call) {
    Value const input = call[0];
    int64_t const axis = call.integer("axis", 1);
    size_t const first = axis == input.rank() ? axis : input.axis(axis);
    return ops::reshape(call, input, {volume(input.shape(), 0, first), volume(input.shape(), first)});
}

/// ONNX lets a crop reach through the whole input and into the other side's constant border. Kiln's op crops first.
void cropBorder(Dim length, Dim& crop, Dim& border) {
    if (rangeOf(crop).min < 0 && rangeOf(border).max > 0) {
        Dim const excess = maxOf(-crop - length, 0);
        crop = crop + excess;
        border = border - excess;
    }
}

/// A reflected border may mirror what is cropped on the other side, so that crop comes later.
void putOffCrop(Dim& crop, Dim border, Dim& later) {
    if (rangeOf(crop).min < 0 && rangeOf(border).max > 0) {
        later = minOf(crop, 0);
        crop = maxOf(crop, 0);
    }
}

Value pad(Call const& call) {
    using enum ops::PadMode;
    Value const input = call[0];
    Shape const amounts = call.hasInput(1) ? call.dims(1) : toShape(call.attribute("pads").integers);
    Ints const axes =
        checkedAxes(attributeOrInput(call, "axes", 3).value_or(axesBetween(0, input.rank())), input.rank());
    if (amounts.size() != 2 * axes.size()) {
        fail("the pads ", amounts, " need two entries for each of the axes ", axes);
    }
    ops::Pad schema{Shape(input.rank(), 0), Shape(input.rank(), 0),
                    call.choice<ops::PadMode>(
                        "mode", {{"constant", kConstant}, {"reflect", kReflect}, {"edge", kEdge}, {"wrap", kWrap}})};
    Value const fill = scalarInput(call, 2, call.real("value", 0), input.type());
    ops::Pad lateCrops{schema.before, schema.after};
    for (size_t index = 0; index < axes.size(); ++index) {
        Dim& before = schema.before[axes[index]] = amounts[index];
        Dim& after = schema.after[axes[index]] = amounts[index + axes.size()];
        if (schema.mode == kConstant) {
            cropBorder(input.dim(axes[index]), before, after);
            cropBorder(input.dim(axes[index]), after, before);
        } else if (schema.mode == kReflect) {
            putOffCrop(before, after, lateCrops.before[axes[index]]);
            putOffCrop(after, before, lateCrops.after[axes[index]]);
        }
    }
    Value const padded = call.add(schema, {input, fill});
    Shape const none(input.rank(), 0);
    return lateCrops.before == none && lateCrops.after == none ? padded : call.add(lateCrops, {padded, fill});
}

Value shape(Call const& call) {
    Value const input = call[0];
    auto const bound = [&](char const* name, int64_t otherwise) {
        int64_t const axis = call.integer(name, otherwise);
        return axis < 0 ? axis + input.rank() : axis;
    };
    return shapeOf(call, part(input.shape(), bound("start", 0), bound("end", input.rank())));
}

/// A list that is itself cut out during the run has no known length. It must then have that of the others, or 1.
Shape sliceEntries(Call const& call, size_t input) {
    if (call[input].count().isConstant()) {
        return call.dims(input);
    }
    Dim count = 1;
    for (size_t other = 1; other < call.inputCount(); ++other) {
        count = call.hasInput(other) && call[other].count().isConstant() ? call[other].count() : count;
    }
    return call.readElements(ops::reshape(call, call[input], {count}));
}

Value slice(Call const& call) {
    Value result = call[0];
    Shape const starts = call.hasInput(1) ? sliceEntries(call, 1) : toShape(call.attribute("starts").integers);
    Shape const ends = call.hasInput(2) ? sliceEntries(call, 2) : toShape(call.attribute("ends").integers);
    Shape const steps = call.hasInput(4) ? sliceEntries(call, 4) : Shape(starts.size(), 1);
    if (ends.size() != starts.size() || steps.size() != starts.size()) {
        fail("the starts ", starts, ", ends ", ends, " and steps ", steps, " differ in number");
    }
    Ints const axes = listedAxes(attributeOrInput(call, "axes", 3), starts.size(), result);
    for (size_t index = 0; index < axes.size(); ++index) {
        result = sliceBetween(call, result, axes[index], starts[index], ends[index], steps[index]);
    }
    return result;
}

Values splitAxis(Call const& call) {
    int64_t const axis = call.integer("axis", 0);
    auto const parts = static_cast<int64_t>(call.outputCount());
    Shape lengths = call.hasInput(1) ? call.dims(1) : toShape(call.integers("split"));
    if (lengths.empty()) {
        lengths.assign(parts, ceilDiv(call[0].dim(axis), parts));
        if (call.opset() >= 18) {
            lengths.back() = call[0].dim(axis) - lengths[0] * (parts - 1);
        }
    }
    if (std::ssize(lengths) != parts || call.integer("num_outputs", parts) != parts) {
        fail("the number of parts differs from that of its ", parts, " outputs");
    }
    return split(call, call[0], axis, lengths);
}

Value squeezeAxes(Call const& call) {
    Value const input = call[0];
    if (std::optional<Ints> const axes = attributeOrInput(call, "axes", 1)) {
        return squeeze(call, input, *axes);
    }
    Ints axes;
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        Dim const isOne = isEqual(input.dim(axis), 1);
        std::optional<bool> const answer = isOne.isConstant() ? isOne == 1 : call.scope().answerTo({isOne, nullptr});
        if (!answer) {
            throw Fork{
                {isOne, nullptr},
                ops::literal(call, {isOne}, {}, Type::kBool),
                false,
                {text(input.dim(axis), " is not 1"), text(input.dim(axis), " is 1")},
                text("Squeeze '", call.node().name, "' names no axes, and would then give a result of another rank")};
        }
        if (*answer) {
            axes.push_back(axis);
        }
    }
    return squeeze(call, input, axes);
}

Value transpose(Call const& call) {
    Ints reversed = axesBetween(0, call[0].rank());
    std::ranges::reverse(reversed);
    return ops::transpose(call, call[0], checkedAxes(call.integers("perm", reversed), call[0].rank()));
}

constexpr Rule kRules[] = {
    {"CenterCropPad", centerCropPad, "axes"},
    {"Concat", [](Call const& c) { return ops::concat(c, c.inputs(), c.integer("axis")); }, "axis"},
    {"DepthToSpace", depthToSpace, "blocksize mode"},
    {"Expand", [](Call const& c) { return ops::expand(c, c[0], c.dims(1)); }},
    {"Flatten", flattenToMatrix, "axis"},
    {"Pad", pad, "mode pads value", "Axes known at build"},
    {"Reshape", [](Call const& c) { return reshapeWithWildcards(c, c[0], c.dims(1), !c.flag("allowzero"), c[1]); },
     "allowzero"},
    {"Shape", shape, "end start"},
    {"Size", [](Call const& c) { return scalarOf(c, c[0].count()); }},
    {"Slice", slice, "axes ends starts", "Axes known at build"},
    {"SpaceToDepth", spaceToDepth, "blocksize mode"},
    {"Split", splitAxis, "axis num_outputs split"},
    {"Squeeze", squeezeAxes, "axes", "Axes known at build. With none, [its rank may vary](models.md#ranks-that-vary)"},
    {"Tile", [](Call const& c) { return tile(c, c[0], c.dims(1)); }},
    {"Transpose", transpose, "perm"},
    {"Unsqueeze", [](Call const& c) { return unsqueeze(c, c[0], attributeOrInput(c, "axes", 1).value_or(Ints())); },
     "axes", "Axes known at build"},
};

} // namespace

Rules movementRules() { return kRules; }

} // namespace kiln::parsers::onnx
