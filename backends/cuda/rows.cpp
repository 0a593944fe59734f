// Normalisation and softmax, which keep a row in registers: see kernels/cuda/row.cuh.
#include "backends/cuda/checks.h"
#include "backends/cuda/norm_prologue.h"
#include "backends/cuda/team.h"

namespace kiln::cuda {
namespace {

constexpr int kSectorBytes = 32;
/// 16 bytes of an 8-bit output would leave a row to too few threads.
constexpr int kWidestPack = 8;
/// Of one thread's share of a row in registers.
constexpr int64_t kMostKeptElements = 32;
constexpr int64_t kMostKeptPacks = 16;

/// The variant in which a thread keeps as little as it can, for when few rows leave the GPU idle.
constexpr char const* kSpread = "spread";
/// Starts the variants of a norm that take their sources row-major, where a row's elements lie apart.
constexpr char const* kGathered = "gathered";
/// How much longer a norm is taken to move its data when each element costs a sector.
constexpr double kScatteredSlowdown = 8;

/// For row.cuh, over a space of rows and columns.
Grid addRows(Generator& generator, Space const& space, int width, int abreast, std::string const& variant) {
    Dim const packs = floorDiv(space.length(1), width);
    int64_t const most = std::clamp<int64_t>(rangeOf(packs).max, 1, INT32_MAX);
    int64_t const share = width >= 4 ? 4 : 8;
    int team = teamFor(ceilDiv(most, variant.ends_with(kSpread) ? share / 4 : share).value, abreast);
    int64_t kept = ceilDiv(most, team).value;
    if (kept * width > kMostKeptElements || kept > kMostKeptPacks) {
        team = teamFor(ceilDiv(optimumOf(packs), 4).value, abreast);
        kept = 0;
    }
    generator.constant("kWidth", width);
    generator.constant("kPacks", kept);
    generator.constant("kHasFixedLength", space.length(1).isConstant());
    generator.size("rows", space.length(0));
    generator.size("columns", space.length(1));
    return addTeams(generator, space.length(0), team, abreast);
}

Proposals withSpreadVariant(Task const& task, Proposal const& proposal) {
    Proposals proposals{proposal, proposal};
    proposals[1].variant += text(proposal.variant.empty() ? "" : " ", kSpread);
    bool const isSmall = optimumOf(task.output().count()) < 8 * threadsToFill(task);
    proposals[isSmall ? 0 : 1].microseconds *= 1.05;
    return proposals;
}

/// A plain norm is one without tables.
ops::GatherNormalize normOf(Task const& task) {
    return task.self().is<ops::Normalize>() ? ops::GatherNormalize{task.as<ops::Normalize>()}
                                            : task.as<ops::GatherNormalize>();
}

Proposals offerNormalize(Task const& task) {
    ops::GatherNormalize const normalize = normOf(task);
    // Gain and bias are held in registers for a whole row, so they stay in the narrow type.
    Proposal proposal = task.propose(Layout::kStrided);
    proposal.allowsPitch = true;
    std::vector<size_t> scattered;
    for (size_t index = 0; index < normalize.sourceCount(); ++index) {
        Operand const source = inputOf(task, index);
        int64_t const axis = contiguousAxis(source);
        if (source.shape != task.output().shape() || axis < 0) {
            continue;
        }
        if (axis < normalize.firstAxis) {
            proposal.inputs[index].layout = Layout::kLinear;
        } else if (volume(source.shape, axis + 1, source.shape.size()) != 1) {
            scattered.push_back(index);
        }
    }
    if (scattered.empty()) {
        return withSpreadVariant(task, proposal);
    }
    // As in a norm over the pixels of a channels-last image that cuda.normalize.image declines.
    Proposal gathered = proposal;
    gathered.variant = kGathered;
    for (size_t const index : scattered) {
        gathered.inputs[index].layout = Layout::kLinear;
    }
    proposal.microseconds = task.estimate(0, 1 / kScatteredSlowdown);
    Proposals proposals = withSpreadVariant(task, proposal);
    std::ranges::move(withSpreadVariant(task, gathered), std::back_inserter(proposals));
    return proposals;
}

/// a.y() is the output, and checks the indices of each row that it stores.
void addCheckingOutput(Generator& generator, ops::GatherNormalize const& normalize, Space const& space) {
    Task const& task = generator.task();
    std::string checks;
    for (size_t table = 0; table < normalize.tables.size(); ++table) {
        generator.view(text("indices", table), inputOf(task, normalize.indicesOf(table)),
                       flatSpace(permuted(space.shape, space.groups[0])));
        checks += text("checkIndex(indices", table, "().get(row), ",
                       generator.expression(task.input(normalize.tables[table]).dim(0)));
        checks += text(", ", indexWord(generator, normalize.gatherName(table)), ");\n");
    }
    generator.view("output", outputOf(task), space);
    generator.method("y", text("checkRows(output(), [this](Index row) {\n", checks, "})"));
}

KernelPtr createNormalize(Task const& task, std::string const& variant) {
    ops::GatherNormalize const normalize = normOf(task);
    Operand const output = outputOf(task);
    Space const space{output.shape,
                      {axesBetween(0, normalize.firstAxis), axesBetween(normalize.firstAxis, task.output().rank())}};
    Values const inputs = task.self().inputs();
    Generator generator(task);
    generator.type("Element", prologueOf(task, normalize).back().type);
    generator.constant("kCentered", normalize.centered);
    generator.constant("kGivesInput", normalize.alsoGivesInput);
    generator.constant("kEpilogueIsConstant", std::all_of(inputs.begin() + normalize.firstEpilogueOperand(),
                                                          inputs.end(), std::mem_fn(&Value::isConstant)));
    generator.real("kEpsilon", normalize.epsilon);
    addPrologue(generator, normalize, space);
    generator.epilogue("epilogue", normalize.epilogue, normalize.firstEpilogueOperand(), space);
    if (normalize.checked) {
        addCheckingOutput(generator, normalize, space);
    } else {
        generator.view("y", output, space);
    }
    generator.view("copy", outputOf(task, normalize.alsoGivesInput ? 1 : 0), space);
    generator.constant("kGivesTwin", !normalize.twin.empty());
    generator.epilogue("twinProgram", normalize.twin, inputs.size(), space);
    generator.view("twin", outputOf(task, task.outputs.size() - 1), space);
    Grid const grid = addRows(generator, space, std::min(packWidth(output, space), kWidestPack), 1, variant);
    return kernelOf({generator.compile("normalize", grid)});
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

KILN_REGISTER(registry) {
    addTactic<ops::Normalize>(registry, createNormalize, offerNormalize);
    addTactic<ops::GatherNormalize>(registry, createNormalize, offerNormalize);
    addTactic<ops::Softmax>(registry, createSoftmax, offerSoftmax);
}

} // namespace
} // namespace kiln::cuda
