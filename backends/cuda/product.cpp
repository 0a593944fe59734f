#include "backends/cuda/product.h"

#include "backends/cuda/window.h"

#include <kiln/ops/quantized.h>

namespace kiln::cuda {
namespace {

bool isConvolution(Task const& task) { return task.self().is<ops::Conv>() || task.self().is<ops::QuantizedConv>(); }

std::optional<Type> elementOf(Task const& task) {
    Type const own = task.input().type();
    if (task.self().is<ops::QuantizedConv>() || task.self().is<ops::QuantizedMatMul>()) {
        constexpr int kFirstWithFloat8 = 89;
        return own != Type::kFloat8 || propertiesOf(task).architecture >= kFirstWithFloat8 ? std::optional(own)
                                                                                           : std::nullopt;
    }
    Type const type = multipliedType(task);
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

std::optional<Product> convolutionOf(Task const& task, Type element) {
    auto const conv = task.as<ops::Conv>();
    Shape const shape = task.output().shape();
    Ints const weights = toInts(task.input(1).shape());
    if (conv.groups != 1) {
        return std::nullopt;
    }
    Space const space = channelSpace(shape);
    Product product{task,
                    element,
                    conv.epilogue,
                    space,
                    inputOf(task),
                    permuted(shape, space.groups[0]),
                    {weights.begin() + 2, weights.end()},
                    conv.strides,
                    conv.dilations,
                    conv.padsBefore,
                    conv.padsAfter};
    if (product.window.size() == 1) {
        makePlanar(product);
    }
    return product;
}

/// The leading axes count as spatial ones with a window of one pixel, until flatten() joins them.
std::optional<Product> matMulOf(Task const& task, Type element) {
    Value const weights = task.input(1);
    if (weights.count() != weights.dim(-2) * weights.dim(-1)) {
        return std::nullopt;
    }
    int64_t const last = task.output().rank() - 1;
    Space const space{task.output().shape(), {axesBetween(0, last), {last}}};
    Shape pixels = task.input().shape();
    pixels.pop_back();
    Ints order = axesBetween(0, std::ssize(pixels));
    order.insert(order.begin() + 1, std::ssize(pixels));
    Ints const ones(pixels.size() - 1, 1);
    Shape const zeros(ones.size(), 0);
    Program const epilogue = task.as<ops::MatMul>().epilogue;
    return Product{task, element, epilogue, space, permuted(inputOf(task), order), pixels, ones,
                   ones, ones,    zeros,    zeros};
}

} // namespace

std::optional<Product> Product::ofAnyWeights(Task const& task) {
    std::optional<Type> const element = elementOf(task);
    Value const weights = task.input(1);
    if (!element || !std::ranges::all_of(weights.shape(), &Dim::isConstant) || weights.count() == 0) {
        return std::nullopt;
    }
    std::optional<Product> product = isConvolution(task) ? convolutionOf(task, *element) : matMulOf(task, *element);
    return product && product->image.shape[1].isConstant() ? product : std::nullopt;
}

std::optional<Product> Product::of(Task const& task) {
    return task.input(1).isConstant() ? ofAnyWeights(task) : std::nullopt;
}

Layout Product::layout() const { return isConvolution(task) ? Layout::kChannelsLast : Layout::kLinear; }

bool Product::flatten() {
    Space const own = channelSpace(image.shape);
    std::vector<Stretch> const stretches = stretchesOf(image, own, 0);
    if (taps() != 1 || strides != window || pixels != permuted(image.shape, own.groups[0]) || stretches.size() > 1) {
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
    Proposal proposal = proposeAsLying(task, layout());
    proposal.inputs[1] = {task.input(1).type(), Layout::kPacked};
    return proposal;
}

double Product::epilogueMicroseconds(int elements) const {
    // See "Fitting the estimates" in cuda-kernels.md. The last three count the GPU's instructions for one element.
    constexpr double kInstructionsPerMicrosecond = 1.1e5;
    constexpr double kForStoring = 5;
    constexpr double kForTranscendental = 5;
    constexpr double kForArithmetic = 0.7;
    double instructions = kForStoring;
    for (Instruction const& instruction : epilogue) {
        bool const isTranscendental = instruction.opcode >= Opcode::kSqrt && instruction.opcode <= Opcode::kGeluTanh &&
                                      instruction.opcode != Opcode::kRelu;
        instructions += isTranscendental ? kForTranscendental : kForArithmetic;
    }
    return elements * instructions / kInstructionsPerMicrosecond;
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
    int const widest = widthDividing(tile.columns / 4, vectorWidth(task.outputs[0].type));
    // Mapped weights have no padding to fill their last band.
    return widthDividing(task.input(1).isConstant() ? columns() : columns() / 4, widest);
}

int Product::runOf(WarpTile const& tile) const { return std::max(packWidth(tile), 2); }

/// As many as the registers beside the sums have room for.
int Product::earlyBands(WarpTile const& tile, int run) const {
    constexpr int kBookkeeping = 44;
    size_t bytes = 0;
    for (size_t index = 2; index < task.inputs.size(); ++index) {
        Operand const operand = inputOf(task, index);
        bytes += sizeOf(operand.type) * run * (variesAlong(operand, space, 0) ? 2 * tile.slabs : 1);
    }
    int const spare = tile.registers - tile.slabs * tile.columns / 2 - kBookkeeping;
    return std::clamp(spare * 4 / std::max(static_cast<int>(bytes), 1), 1, tile.columns / (4 * run));
}

void Product::addTile(Generator& generator, WarpTile const& tile, int tileColumns, Packing const& packing) const {
    addWindow(generator);
    generator.type("Accumulator", accumulatorFor(element));
    generator.constant("kSlabs", tile.slabs);
    generator.constant("kColumns", tile.columns);
    generator.constant("kWidth", packWidth(tile));
    generator.constant("kRun", runOf(tile));
    generator.constant("kEarlyBands", earlyBands(tile, runOf(tile)));
    generator.constant("kFillsTiles", columns() % tileColumns == 0);
    generator.constant("kPanels", panels());
    generator.constant("kStepBytes", packing.stepBytes);
    generator.constant("kSteps", packing.depth.size() * elementBytes() / packing.stepBytes);
    generator.size("rows", rows());
    generator.size("columns", columns());
    generator.tensor("weights", {Operand::Home::kPacked, 0, Type::kUInt8, {}, {}, 0});
    generator.view("y", outputOf(task), space);
    generator.epilogue("epilogue", epilogue, 2, space);
}

PackedWeights Product::packed(WarpTile const& tile, Packing packing) const {
    Value const weights = task.input(1);
    int64_t const depth = weights.count().value / columns();
    WeightMatrix const matrix = isConvolution(task) ? WeightMatrix{weights, columns(), depth, 1}
                                                    : WeightMatrix{weights, columns(), 1, columns()};
    return {matrix, elementBytes() == 1 ? weights.type() : element, std::move(packing), runOf(tile), panels()};
}

} // namespace kiln::cuda
