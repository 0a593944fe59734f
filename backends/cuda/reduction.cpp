// Ops along axes, in which a team of threads takes a row: see kernels/cuda/team.cuh.
#include "backends/cuda/tactic.h"

#include <kiln/ops/reduction.h>

namespace kiln::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kLargestBlock = 512;
constexpr int kSectorBytes = 32;
/// Of one thread's share of a row in registers.
constexpr int64_t kMostKeptElements = 32;
constexpr int64_t kMostKeptPacks = 16;

/// The variant in which a thread keeps as little as it can, for when few rows leave the GPU idle.
constexpr char const* kSpread = "spread";

int64_t threadsToFill(Task const& task) { return int64_t{1024} * propertiesOf(task).multiprocessors; }

/// At least `members`, where a block allows it.
int teamFor(int64_t members, int abreast) {
    int64_t const threads = std::min<int64_t>(members, kLargestBlock) * abreast;
    int64_t const whole = threads <= kWarp ? powerOfTwoFor(threads, kWarp) : ceilDiv(threads, kWarp).value * kWarp;
    return std::max(static_cast<int>(std::min<int64_t>(whole, kLargestBlock)) / abreast, 1);
}

Grid addTeams(Generator& generator, Dim rows, int team, int abreast) {
    generator.constant("kTeam", team);
    generator.constant("kAbreast", abreast);
    int const threads = team * abreast > kWarp ? team * abreast : 4 * kWarp;
    return {{ceilDiv(rows, threads / team), 1, 1}, threads};
}

/// For row.cuh, over a space of rows and columns.
Grid addRows(Generator& generator, Space const& space, int width, int abreast, std::string const& variant) {
    Dim const packs = floorDiv(space.length(1), width);
    int64_t const most = std::clamp<int64_t>(rangeOf(packs).max, 1, INT32_MAX);
    int team = teamFor(ceilDiv(most, variant == kSpread ? 1 : 4).value, abreast);
    int64_t kept = ceilDiv(most, team).value;
    if (kept * width > kMostKeptElements || kept > kMostKeptPacks) {
        team = teamFor(ceilDiv(optimumOf(packs), 4).value, abreast);
        kept = 0;
    }
    generator.constant("kWidth", width);
    generator.constant("kPacks", kept);
    generator.size("rows", space.length(0));
    generator.size("columns", space.length(1));
    return addTeams(generator, space.length(0), team, abreast);
}

Proposals withSpreadVariant(Task const& task, Proposal const& proposal) {
    Proposals proposals{proposal, proposal};
    proposals[1].variant = kSpread;
    bool const isSmall = optimumOf(task.output().count()) < 8 * threadsToFill(task);
    proposals[isSmall ? 0 : 1].microseconds *= 1.05;
    return proposals;
}

Proposals offerNormalize(Task const& task) {
    auto const normalize = task.as<ops::Normalize>();
    // Gain and bias are held in registers for a whole row, so they stay in the narrow type.
    Proposal proposal = task.propose(Layout::kStrided);
    proposal.allowsPitch = true;
    for (size_t index = 0; index < normalize.sourceCount(); ++index) {
        Operand const source = inputOf(task, index);
        int64_t const axis = contiguousAxis(source);
        if (source.shape == task.output().shape() && axis >= 0 && axis < normalize.firstAxis) {
            proposal.inputs[index].layout = Layout::kLinear;
        }
    }
    return withSpreadVariant(task, proposal);
}

KernelPtr createNormalize(Task const& task, std::string const& variant) {
    auto const normalize = task.as<ops::Normalize>();
    Operand const output = outputOf(task);
    Space const space{output.shape,
                      {axesBetween(0, normalize.firstAxis), axesBetween(normalize.firstAxis, task.output().rank())}};
    Program const prologue = normalize.prologue.empty() ? passThrough(task.input().type()) : normalize.prologue;
    Values const inputs = task.self().inputs();
    Generator generator(task);
    generator.type("Element", prologue.back().type);
    generator.constant("kCentered", normalize.centered);
    generator.constant("kGivesInput", normalize.alsoGivesInput);
    generator.constant("kEpilogueIsConstant", std::all_of(inputs.begin() + normalize.sourceCount(), inputs.end(),
                                                          std::mem_fn(&Value::isConstant)));
    generator.real("kEpsilon", normalize.epsilon);
    generator.program("prologue", prologue, inputsOf(task, normalize.sourceCount()), space);
    generator.epilogue("epilogue", normalize.epilogue, normalize.sourceCount(), space);
    generator.view("y", output, space);
    generator.view("copy", outputOf(task, task.outputs.size() - 1), space);
    Grid const grid = addRows(generator, space, packWidth(output, space), 1, variant);
    return kernelOf({generator.compile("normalize", grid)});
}

/// The rows come in memory order, so that neighbouring ones are adjacent where the columns are not.
Space rowsAcross(Operand const& input, Ints const& axes) {
    Ints const rows = without(memoryOrder(input), axes);
    return {input.shape, {rows, without(memoryOrder(input), rows)}};
}

bool rowsAreAdjacent(Operand const& input, Space const& space) {
    return std::count(space.groups[0].begin(), space.groups[0].end(), contiguousAxis(input)) != 0;
}

Proposals offerSoftmax(Task const& task) { return withSpreadVariant(task, proposeLikeInput(task)); }

KernelPtr createSoftmax(Task const& task, std::string const& variant) {
    auto const softmax = task.as<ops::Softmax>();
    Operand const input = inputOf(task);
    Space const space = rowsAcross(input, {softmax.axis});
    int const abreast = rowsAreAdjacent(input, space) ? kSectorBytes / static_cast<int>(sizeOf(input.type)) : 1;
    Generator generator(task);
    generator.type("Element", input.type);
    generator.constant("kLogarithm", softmax.logarithm);
    generator.view("x", input, space);
    generator.view("y", outputOf(task), space);
    Grid const grid = addRows(generator, space, packWidth(input, space), abreast, variant);
    return kernelOf({generator.compile("softmax", grid)});
}

Step createReduce(Task const& task) {
    auto const reduce = task.as<ops::Reduce>();
    Operand const input = inputOf(task);
    Space const space = rowsAcross(input, reduce.axes);
    Space const swapped{space.shape, {space.groups[1], space.groups[0]}};
    bool const isAcross = rowsAreAdjacent(input, space);
    int const outputs = isAcross ? packWidth(input, swapped) : 1;
    int const width = isAcross ? 1 : packWidth(input, space);
    Dim const rows = floorDiv(space.length(0), outputs);
    int const abreast = isAcross ? powerOfTwoFor(optimumOf(rows), outputs > 1 ? 8 : kWarp) : 1;

    // Enough members to fill the GPU and to coalesce, but each with a few packs to read.
    int64_t const wanted =
        std::max<int64_t>(threadsToFill(task) / std::max<int64_t>(optimumOf(rows), 1), kWarp / abreast);
    int const team = teamFor(std::min(wanted, ceilDiv(optimumOf(space.length(1)), 4 * width).value), abreast);

    Generator generator(task);
    generator.type("Element", input.type);
    generator.type("Accumulator", isFloat(input.type) ? accumulatorFor(input.type) : Type::kInt64);
    generator.constant("kKind", reduce.kind);
    generator.constant("kLastOfTies", reduce.lastOfTies);
    generator.constant("kWidth", width);
    generator.constant("kOutputs", outputs);
    generator.size("outputs", space.length(0));
    generator.size("length", space.length(1));
    generator.view("x", input, outputs > 1 ? swapped : space);
    generator.view("y", outputOf(task), {space.shape, {space.groups[0]}});
    Grid const grid = addTeams(generator, rows, team, abreast);
    return generator.compile("reduce", grid);
}

Step createScan(Task const& task) {
    auto const scan = task.as<ops::Scan>();
    Operand const input = inputOf(task);
    Space const space = rowsAcross(input, {scan.axis});
    bool const hasManyRows = optimumOf(space.length(0)) * kWarp >= threadsToFill(task);
    bool const byBlock = optimumOf(space.length(1)) > 16 && !(hasManyRows && rowsAreAdjacent(input, space));
    Generator generator(task);
    generator.type("Accumulator", accumulatorFor(input.type));
    generator.constant("kMultiplies", scan.kind == ops::Reduction::kProduct);
    generator.constant("kExclusive", scan.exclusive);
    generator.constant("kReverse", scan.reverse);
    generator.constant("kByBlock", byBlock);
    generator.size("rows", space.length(0));
    generator.size("columns", space.length(1));
    generator.view("x", input, space);
    generator.view("y", outputOf(task), space);
    return generator.compile("scan", byBlock ? Grid{{space.length(0), 1, 1}} : gridFor(space.length(0)));
}

KILN_REGISTER(registry) {
    addTactic<ops::Normalize>(registry, createNormalize, offerNormalize);
    addTactic<ops::Softmax>(registry, createSoftmax, offerSoftmax);
    addTactic<ops::Reduce>(registry, createReduce, proposeLikeInput);
    addTactic<ops::Scan>(registry, createScan, proposeLikeInput);
}

} // namespace
} // namespace kiln::cuda
