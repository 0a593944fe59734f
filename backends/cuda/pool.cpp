#include "backends/cuda/window.h"

namespace kiln::cuda {
namespace {

Proposal offerPool(Task const& task) { return proposeAsLying(task, windowLayout(inputOf(task))); }

Dispatch createPool(Task const& task) {
    auto const pool = task.as<ops::Pool>();
    int64_t const taps = volume(toShape(pool.window)).value;
    int const width = pool.givesIndices ? 1 : std::min(channelWidth(inputOf(task)), channelWidth(outputOf(task)));
    Generator generator(task);
    generator.constant("kTakesMax", pool.kind == ops::Pooling::kMax);
    generator.constant("kCountsPadding", pool.countsPadding);
    generator.constant("kGivesIndices", pool.givesIndices);
    generator.constant("kTaps", taps);
    generator.constant("kUnrolledTaps", taps <= 9 ? taps : 4);
    generator.sizes("window", toShape(pool.window));
    generator.sizes("padsAfter", pool.padsAfter);
    generator.tensor("y", outputOf(task));
    generator.tensor("indices", outputOf(task, task.outputs.size() - 1));
    Grid const grid = addWindow(generator, task, pool, width, 1);
    return generator.compile("pool", grid);
}

KILN_REGISTER(registry) { addTactic<ops::Pool>(registry, createPool, offerPool); }

} // namespace
} // namespace kiln::cuda
