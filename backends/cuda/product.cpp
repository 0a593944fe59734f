#include "backends/cuda/product.h"

#include "backends/cuda/checks.h"
#include "backends/cuda/window.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/quantized.h>

namespace kiln::cuda {
namespace {

std::optional<Type> elementOf(Task const& task) {
    Value const weights = task.input(1);
    Type const own = task.input().type();
    if (!std::ranges::all_of(weights.shape(), &Dim::isConstant) || weights.count() == 0) {
        return std::nullopt;
    }
    if (sizeOf(weights.type()) == 1 && !task.self().is<ops::Conv>() && !task.self().is<ops::MatMul>() &&
        !task.self().is<ops::FusedConv>()) {
        constexpr int kFirstWithFloat8 = 89;
        return own != Type::kFloat8 || propertiesOf(task).architecture >= kFirstWithFloat8 ? std::optional(own)
                                                                                           : std::nullopt;
    }
    Type const type = multipliedType(task, 1);
    return sizeOf(type) == 2 || type == Type::kFloat32 ? std::optional(type) : std::nullopt;
}

/// Gives a signal a second axis, of length 1.
void makePlanar(Product& product) {
    auto const insert = [](auto& list, size_t place, int64_t value) { list.insert(list.begin() + place, value); };
    insert(product.image.shape, 2, 1);
    insert(product.image.strides, 2, 0);
    insert(product.pixels, 1, 1);
    insert(product.window, 0, 1);
    insert(product.strides, 0, 1);
    insert(product.dilations, 0, 1);
    insert(product.padsBefore, 0, 0);
    insert(product.padsAfter, 0, 0);
}

} // namespace

std::optional<Product> Product::of(Task const& task, ops::Conv const& conv, Shape const& shape) {
    std::optional<Type> const element = elementOf(task);
    if (!element || !task.input().dim(1).isConstant()) {
        return std::nullopt;
    }
    Ints const weights = toInts(task.input(1).shape());
    Space const space = channelSpace(shape);
    Product product{task,
                    *element,
                    conv.epilogue,
                    space,
                    inputOf(task),
                    permuted(shape, space.groups[0]),
                    {weights.begin() + 2, weights.end()},
                    conv.strides,
                    conv.dilations,
                    conv.padsBefore,
                    conv.padsAfter,
                    conv.groups};
    if (product.window.size() == 1 && conv.groups == 1) {
        makePlanar(product);
    }
    return product;
}

/// The leading axes count as spatial ones with a window of one pixel, until flatten() joins them.
std::optional<Product> Product::of(Task const& task, ops::MatMul const& matMul, Shape const& shape) {
    std::optional<Type> const element = elementOf(task);
    Value const weights = task.input(1);
    if (!element || !task.input().dim(-1).isConstant() || weights.count() != weights.dim(-2) * weights.dim(-1)) {
        return std::nullopt;
    }
    int64_t const last = std::ssize(shape) - 1;
    Space const space{shape, {axesBetween(0, last), {last}}};
    Shape pixels = task.input().shape();
    pixels.pop_back();
    Ints order = axesBetween(0, std::ssize(pixels));
    order.insert(order.begin() + 1, std::ssize(pixels));
    Ints const ones(pixels.size() - 1, 1);
    Shape const zeros(ones.size(), 0);
    Product product{task, *element, matMul.epilogue, space, permuted(inputOf(task), order), pixels, ones,
                    ones, ones,     zeros,           zeros};
    product.layout = Layout::kLinear;
    return product;
}

std::optional<Product> Product::of(Task const& task) {
    if (task.self().is<ops::MatMul>() || task.self().is<ops::QuantizedMatMul>()) {
        return of(task, task.as<ops::MatMul>(), task.output().shape());
    }
    auto const conv = task.as<ops::FusedConv>();
    std::optional<Product> product = of(task, conv, task.output().shape());
    if (product) {
        product->prologue = conv.prologue;
    }
    return product;
}

bool Product::flatten() {
    Space const own = channelSpace(image.shape);
    std::vector<Stretch> const stretches = stretchesOf(image, own, 0);
    if (groups > 1 || taps() != 1 || strides != window || pixels != permuted(image.shape, own.groups[0]) ||
        stretches.size() > 1) {
        return false;
    }
    image.shape = {rows(), channels()};
    image.strides = {stretches.empty() ? 0 : stretches[0].stride, image.strides[1]};
    pixels = {rows()};
    window = strides = dilations = {};
    padsBefore = padsAfter = {};
    return true;
}

Proposal Product::propose() const {
    Proposal proposal = proposeAsLying(task, layout);
    proposal.inputs[1] = {task.input(1).type(), Layout::kPacked};
    return proposal;
}

bool Product::liesWell() const {
    bool runsForwards = true;
    for (size_t axis = 0; axis < image.shape.size(); ++axis) {
        // A stride that is 0 only where an inner axis is empty does no harm.
        Dim const inner = axis == 1 ? 1 : volume(image.shape, std::max<size_t>(axis + 1, 2));
        runsForwards =
            runsForwards && (image.shape[axis] == 1 || rangeOf(image.strides[axis]).min > 0 ||
                             (rangeOf(floorDiv(image.strides[axis], inner)).min > 0 && rangeOf(inner).min >= 0));
    }
    bool const isMatrixOrImage = window.empty() || layout == Layout::kChannelsLast;
    return image.type == element && runsForwards && isMatrixOrImage &&
           contiguousWidth(image, channelSpace(image.shape)) >= vectorWidth(image.type);
}

std::vector<Operand> Product::operands() const {
    std::vector<Operand> found;
    for (size_t input = 1; input < inputCount(epilogue); ++input) {
        found.push_back(inputOf(task, weightsInput + input));
    }
    return found;
}

void Product::addPrologue(Generator& generator) const {
    generator.constant("kHasPrologue", !prologue.empty());
    generator.epilogue("prologue", prologue, weightsInput + 1 + operands().size(), {task.input().shape(), {{0}, {1}}});
}

void Product::addNarrowing(Generator& generator) const { addNarrowing(generator, element, sourceType(), task.input()); }

void Product::addNarrowing(Generator& generator, Type to, Type from, Value value) const {
    Operand narrowed = scratch(to, {});
    narrowed.keepsFinite = sizeOf(from) > sizeOf(to);
    generator.method("narrowing", isWatched(task, narrowed)
                                      ? narrowingOf(generator, value)
                                      : text("[](auto const& values) { return toStored<", deviceName(to), ", ",
                                             narrowed.keepsFinite, ">(values); }"));
}

void Product::addWindow(Generator& generator) const {
    generator.type("Element", element);
    generator.constant("kAxes", window.size());
    generator.sizes("pixels", pixels);
    generator.sizes("window", toShape(window));
    generator.sizes("strides", toShape(strides));
    generator.sizes("dilations", toShape(dilations));
    generator.sizes("pads", padsBefore);
}

int Product::packWidth(WarpTile const& tile) const {
    int const widest = widthDividing(tile.columns / 4, std::min(vectorWidth(result), tile.longestRun));
    if (batch) {
        return widthDividing(space.length(1), widest);
    }
    // Mapped weights have no padding to fill their last band.
    return widthDividing(task.input(weightsInput).isConstant() ? groupColumns() : columns() / 4, widest);
}

int Product::runOf(WarpTile const& tile) const { return std::max(packWidth(tile), 2); }

/// As many as the registers beside the sums have room for.
int Product::earlyBands(WarpTile const& tile, int run) const {
    constexpr int kBookkeeping = 44;
    size_t bytes = 0;
    for (Operand const& operand : operands()) {
        bytes += sizeOf(operand.type) * run * (variesAlong(operand, space, 0) ? 2 * tile.slabs : 1);
    }
    constexpr int kForPrologue = 40;
    int const spare =
        tile.registers - tile.slabs * tile.columns / 2 - kBookkeeping - (prologue.empty() ? 0 : kForPrologue);
    return std::clamp(spare * 4 / std::max(static_cast<int>(bytes), 1), 1, tile.columns / (4 * run));
}

void Product::addEpilogue(Generator& generator, std::string const& name, WarpTile const& tile, bool fillsTiles) const {
    generator.define(text("constexpr struct { int columns, width, run, earlyBands; bool fillsTiles, trades; } ", name,
                          "Form{", tile.columns, ", ", packWidth(tile), ", ", runOf(tile), ", ",
                          earlyBands(tile, runOf(tile)), ", ", fillsTiles, ", ", batch.has_value(), "};"));
    generator.epilogue(name, epilogue, weightsInput + 1, space);
}

void Product::addTile(Generator& generator, WarpTile const& tile, bool fillsTiles, Packing const& packing) const {
    addWindow(generator);
    generator.type("Accumulator", accumulatorFor(element));
    generator.constant("kSlabs", tile.slabs);
    generator.constant("kColumns", tile.columns);
    generator.constant("kPanels", panels());
    generator.constant("kStepBytes", packing.stepBytes);
    generator.constant("kSteps", packing.depth.size() * elementBytes() / packing.stepBytes);
    generator.size("rows", rows());
    generator.size("columns", space.length(1));
    generator.tensor("weights", {Operand::Home::kPacked, 0, Type::kUInt8, {}, {}, 0});
    if (Operand const output = outputOf(task, task.outputs.size() - 1); output.shape == space.shape) {
        generator.view("y", output, space);
    }
    addEpilogue(generator, "epilogue", tile, fillsTiles);
}

PackedWeights Product::packed(WarpTile const& tile, Packing packing) const {
    Value const weights = task.input(weightsInput);
    int64_t const depth = weights.count().value / columns();
    WeightMatrix const matrix = layout == Layout::kChannelsLast ? WeightMatrix{weights, columns(), depth, 1, groups}
                                                                : WeightMatrix{weights, columns(), 1, columns()};
    return {matrix, elementBytes() == 1 ? weights.type() : element, std::move(packing), runOf(tile), panels()};
}

bool isTranscendental(Opcode opcode) {
    return opcode >= Opcode::kSqrt && opcode <= Opcode::kGeluTanh && opcode != Opcode::kRelu;
}

double programMicroseconds(Program const& program, int64_t elements) {
    // See "Fitting the estimates" in cuda-kernels.md. The others count the GPU's instructions for one element.
    constexpr double kInstructionsPerMicrosecond = 1.1e5;
    constexpr double kForStoring = 5;
    constexpr double kForStoringByte = 1;
    constexpr double kForTranscendental = 5;
    constexpr double kForArithmetic = 0.7;
    double instructions = !program.empty() && sizeOf(program.back().type) == 1 ? kForStoringByte : kForStoring;
    for (Instruction const& instruction : program) {
        instructions += isTranscendental(instruction.opcode) ? kForTranscendental : kForArithmetic;
    }
    return static_cast<double>(elements) * instructions / kInstructionsPerMicrosecond;
}

} // namespace kiln::cuda
